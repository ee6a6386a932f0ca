// What the operations that slide a window share. See convolution.h for their attributes.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// Gives a window attribute one entry per spatial axis, or `sides` of them.
Dims per_axis(Call& call, std::string_view name, int64_t least, int sides = 1);

// The input's shape with the number of window positions along each spatial axis.
Dims window_shape(Call& call, const Dims& kernel, bool ceil_mode);

Value pad_spatial(const Value& x, const Value& fill, const Dims& pads);

// A view of the windows of a padded x, of shape (batch, channels, positions..., kernel...).
// `result` has the number of positions; cells that overhang the padding hold `fill`.
Value windows(Value x, const Value& fill, const Dims& kernel, const Attrs& attrs,
              const Dims& result);

// A convolution's windows as (batch, groups, channels of a group x kernel, positions).
Value conv_columns(const Value& x, const Dims& weight, const Attrs& attrs, const Dims& result);

std::vector<AttrSpec> conv_attributes(std::vector<AttrSpec> more);

// For a convolution with these attributes whose result has the cotangent g. `shape` is the
// answer's.
Value input_gradient_of_conv(const Dims& shape, const Value& g, const Value& weight,
                             const Attrs& attrs);
Value weight_gradient_of_conv(const Dims& shape, const Value& x, const Value& g,
                              const Attrs& attrs);

}  // namespace alnico::ops
