// Sorting and searching. Sorts are stable, -0 equals 0, and NaN comes last in either direction.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// Where a value goes among those that equal it.
enum class Side { left, right };

extern const Op sort, argsort;  // x; axis, descending

// x; k, axis, largest. Gives values and positions, in order. NaN counts as the largest value.
extern const Op topk;
extern const Op argtopk;  // The positions alone.

// sorted (1-D), values; side ("left" or "right")
extern const Op searchsorted;

}  // namespace alnico::ops
