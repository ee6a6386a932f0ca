#include "core/locks.h"

#include <cstdint>

#include "core/memory.h"
#include "core/os/fork.h"

namespace alnico {
namespace {

struct alignas(kAlignment) Slot {
  std::mutex mutex;
};
constexpr int kSlots = 31;
Slot slots[kSlots];

[[maybe_unused]] const bool locks_fork_handler = [] {
  // A holder may allocate, so the pool must lock itself later, and so register first.
  trim_cache();
  const auto lock = [] {
    for (Slot& slot : slots) slot.mutex.lock();
  };
  const auto unlock = [] {
    for (Slot& slot : slots) slot.mutex.unlock();
  };
  return os::on_fork({lock, unlock, unlock});
}();

}  // namespace

std::mutex& mutex_of(const void* object) {
  return slots[reinterpret_cast<uintptr_t>(object) % kSlots].mutex;
}

}  // namespace alnico
