// Reductions. Each takes x; axes (None for all), keepdims. The result has the type of x.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

extern const Op sum, prod, mean;
// Also `allow_empty`, with which no elements give the type's lowest value, or its highest.
extern const Op max, min;
extern const Op variance, standard_deviation;  // Also `correction`. Named "var" and "std".

// These give bool, and int64.
extern const Op any, all, count_nonzero;
// The sum of what `widen` gives, which also takes its attribute; and that of all but NaN.
extern const Op wide_sum, nansum;
// x; axis (None to flatten), keepdims. The position of the first extreme, or of the first NaN.
extern const Op argmax, argmin;

// x; dtype. Casts x to the type in which the Array API adds or multiplies it up: `dtype`, which by
// default widens bool and integers to 64 bits.
extern const Op widen;

// Applies one of them and keeps the reduced axes, with size 1.
inline Value reduce_keeping(const Op& op, const Value& x, Attr axes) {
  return op({x}, {{"axes", std::move(axes)}, {"keepdims", true}});
}

}  // namespace alnico::ops
