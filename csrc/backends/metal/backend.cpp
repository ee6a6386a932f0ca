#include "backends/metal/backend.h"

#include <pthread.h>

#include <atomic>

namespace alnico::metal {
namespace {

const Gpu* (*starter)() = nullptr;
std::atomic<const Gpu*> started = nullptr;
std::atomic<int64_t> limit = 512 << 20;
bool forked = false;

void trim_to(int64_t bytes) {
  if (const Gpu* gpu = started; gpu && !forked) gpu->trim(bytes);
}

}  // namespace

const Gpu& backend() {
  if (!starter) fail(ErrorKind::runtime, "it needs a build of alnico for macOS 14 or later");
  if (forked)
    fail(ErrorKind::runtime,
         "a GPU that was used before fork cannot be used in the child; start it with spawn");
  static const Gpu& gpu = []() -> const Gpu& {
    started = starter();
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
    return *started;
  }();
  return gpu;
}

int64_t cache_limit() { return limit; }
void set_cache_limit(int64_t bytes) { trim_to(limit = bytes); }
void trim() { trim_to(0); }

void install(const Gpu* (*start)()) { starter = start; }
bool is_forked() { return forked; }

}  // namespace alnico::metal
