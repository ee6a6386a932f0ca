// Placing a schedule's temporaries in one block of memory, which those never live together share.
#pragma once

#include "passes/schedule.h"

namespace alnico {

struct Arena {
  std::vector<int64_t> offsets;  // For each buffer. Only those of temporaries mean anything.
  int64_t bytes = 0;
};

// Each offset, and the size, is a multiple of `alignment`.
Arena plan_arena(const Schedule& schedule, int64_t alignment);

}  // namespace alnico
