// Running totals along an axis.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// x; axis, reduce ("sum", "prod", "amin" or "amax"). Each result covers its own element too.
extern const Op scan;

// x; axis (None for a vector), dtype, include_initial
extern const Op cumulative_sum, cumulative_prod;

// x; axis. They give the values, and the latest position at which each was found.
extern const Op cummin, cummax;

}  // namespace alnico::ops
