// Making fewer loops, which move less memory. Neither pass knows a layer by name: a norm, a softmax
// or a loss becomes one kernel because its parts walk the same rows.
#pragma once

#include "passes/schedule.h"

namespace alnico::cuda {

// Has loops compute again what is no smaller than its operands, such as a half type widened, so
// that it is never stored.
void recompute_cheap_results(Schedule& schedule);

// Merges nearby loops that walk a buffer in the same way, and drops the stores that nothing then
// reads.
void merge_loops(Schedule& schedule);

}  // namespace alnico::cuda
