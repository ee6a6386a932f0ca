// Making fewer loops, which move less memory. Neither pass knows a layer by name: a norm, a softmax
// or a loss becomes one kernel because its parts walk the same rows.
#pragma once

#include "passes/schedule.h"

namespace alnico::cuda {

// Has loops compute again what is no smaller than its operands, such as a half type widened, so
// that it is never stored.
void recompute_cheap_results(Schedule& schedule);

// Merges nearby loops that walk a buffer in the same way, and drops the stores that nothing then
// reads. Totals of very few terms become elementwise work.
void merge_loops(Schedule& schedule);

// Makes a loop's `donor` an operand that it is the last to read, and reads in step with its result.
void offer_dying_operands(Schedule& schedule);

}  // namespace alnico::cuda
