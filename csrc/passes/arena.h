// Placing buffers in one block of memory, so that those never live together share it.
#pragma once

#include <cstdint>
#include <vector>

namespace alnico {

struct Lifetime {
  int64_t bytes;
  int first_step, last_step;  // Inclusive.
};

struct Arena {
  std::vector<int64_t> offsets;  // Multiples of kAlignment.
  int64_t bytes = 0;
};

// Takes lifetimes in the order of their first steps.
Arena plan_arena(const std::vector<Lifetime>& lifetimes);

}  // namespace alnico
