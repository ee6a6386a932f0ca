#pragma once

#include "backends/cuda/schedule.h"

namespace alnico::cuda {

// Positions within a line are 32-bit.
inline constexpr int64_t kLongestSortedLine = INT32_MAX / 2;

struct SortOptions {
  bool descending = false, nan_first = false;
  bool needs_positions = true;
  int bits = 64;  // The keys differ in no more than so many of their lowest bits.
};

// Both are row-major.
struct Sorted {
  Operand keys, positions;
};

// A stable sort along the last axis.
Sorted sort_lines(Lowering& lowering, const Operand& x, const SortOptions& options);

}  // namespace alnico::cuda
