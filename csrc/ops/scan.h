// Running totals along an axis.
#pragma once

#include "ir/op.h"
#include "ops/reduce_mode.h"

namespace alnico::ops {

// x; axis, reduce ("sum", "prod", "amin" or "amax"). Each result covers its own element too.
extern const Op scan;

// x; axis (None for a vector), dtype, include_initial, exclusive, reverse. An exclusive result
// leaves its own element out, and a reversed one covers the elements after it.
extern const Op cumulative_sum, cumulative_prod, cumulative_max, cumulative_min;

// factors, terms; axis. The solution of y[i] = terms[i] + factors[i] * y[i - 1], from y[-1] = 0.
extern const Op linear_recurrence;

// x; axis. They give the values, and the latest position at which each was found.
extern const Op cummin, cummax;

}  // namespace alnico::ops
