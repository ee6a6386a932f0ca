#pragma once

#include "backends/cuda/loops/loop.h"

namespace alnico::cuda {

// If a loop's totals have very few terms, and it stores nothing for each term: a loop over the
// results, which has a copy of the registers for each term.
std::optional<Loop> unrolled(const Loop& terms);

}  // namespace alnico::cuda
