#pragma once

#include <cstdint>

#include "core/error.h"

namespace alnico::cpu {

// Checks an index against an axis, and counts a negative one from the end.
inline int64_t checked_index(int64_t index, int64_t size) {
  if (index < -size || index >= size)
    fail(ErrorKind::index, "index ", index, " is out of range for an axis of size ", size);
  return index < 0 ? index + size : index;
}

}  // namespace alnico::cpu
