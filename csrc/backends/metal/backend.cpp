#include "backends/metal/backend.h"

#include <atomic>

#include "core/os/fork.h"

namespace alnico::metal {
namespace {

const Gpu* (*starter)() = nullptr;
std::atomic<const Gpu*> started = nullptr;
std::atomic<int64_t> limit = 512 << 20;
os::ForkGuard driver;

void trim_to(int64_t bytes) {
  if (const Gpu* gpu = started; gpu && !is_forked()) gpu->trim(bytes);
}

}  // namespace

const Gpu& backend() {
  if (!starter) fail(ErrorKind::runtime, "it needs a build of alnico for macOS");
  driver.enter();
  static const Gpu& gpu = *(started = starter());
  return gpu;
}

int64_t cache_limit() { return limit; }
void set_cache_limit(int64_t bytes) { trim_to(limit = bytes); }
void trim() { trim_to(0); }

void install(const Gpu* (*start)()) { starter = start; }
bool is_forked() { return driver.is_forked(); }

}  // namespace alnico::metal
