// Locks that a forked child finds free, whatever other threads were doing.
#pragma once

#include <mutex>

namespace alnico {

// The mutex of an object. Several objects share each, so its holder takes no other and never waits.
std::mutex& mutex_of(const void* object);

}  // namespace alnico
