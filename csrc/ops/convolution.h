// Operations that slide a window over x, of shape (batch, channels, spatial...).
//
// `kernel`, `strides` and `dilations` hold one number per spatial axis, or one for all. So does
// `pads`, or it holds the counts before each axis and then those after.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// x, weight (outputs, channels / groups, kernel...); strides, dilations, pads, groups
extern const Op conv;
// x, weight (channels, outputs / groups, kernel...); the same, and output_padding, as in PyTorch
extern const Op conv_transpose;
// x, the cotangent of a convolution's result; its attributes, and the weight's shape
extern const Op conv_weight_gradient;

// x; kernel, strides (by default the kernel), dilations, pads, ceil_mode
extern const Op max_pool;
// x, the cotangent of that result; the same
extern const Op max_pool_gradient;
// x; the same, and count_include_pad
extern const Op avg_pool;

// The windows that `max_pool` would reduce, given all its attributes, with `fill` around x. Their
// shape is (batch, channels, positions..., kernel...).
Value pooling_windows(const Value& x, const Value& fill, const Attrs& attrs);
// x, fill; those attributes. The same as a node, whose rule checks the fit once sizes are known.
extern const Op sliding_windows;

// The shape rule of `conv`, for a weight of the given shape.
Dims conv_shape(Call& call, const Dims& weight);

}  // namespace alnico::ops
