// Arithmetic beyond the Array API's, with NumPy's definitions where it has them.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

extern const Op exp2, exp10, rsqrt, round_half_away;
extern const Op fmod;           // The remainder with the sign of the dividend.
extern const Op divide_no_nan;  // 0 where the divisor is 0.

// These pass over NaN, unless there is nothing else.
extern const Op fmax, fmin;
extern const Op nanmax, nanmin;        // x; axes, keepdims
extern const Op nanargmax, nanargmin;  // x; axis, keepdims

extern const Op bitwise_count;  // The bits that are set in the absolute value, as uint8.
// a (..., M, K), b (..., N, K); dtype. How many bits differ in each pair of rows, as (..., M, N).
extern const Op hamming_distance;
// x; dtype. The same bytes as another type. The last axis takes up a difference in size.
extern const Op bitcast;

extern const Op inv;  // x (..., N, N): the inverse of each matrix

}  // namespace alnico::ops
