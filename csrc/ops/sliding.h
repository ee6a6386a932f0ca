// Convolution and pooling as users ask for them: in any layout, and with padding by name.
//
// Each takes `rank`, the number of spatial axes, and `layout`, `strides`, `dilations` and `pads` as
// in convolution.h. `padding` is "explicit", which uses `pads`; "valid", which is none; or "same"
// or "same_lower", which give ceil(size / stride) windows and put an odd cell after or before.
// `offsets` give as many windows, of which the first starts there.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// x, weight, [bias]; weight_layout, groups, offsets, depthwise. A depthwise weight is (multiplier,
// channels, kernel...), and channel c gives outputs c * multiplier and on.
extern const Op convolution;
// x, weight, [bias]; weight_layout, groups, and output_padding or output_size
extern const Op transposed_convolution;

// x; kernel, ceil_mode, reduce ("max", "avg" or "lp"), count_include_pad, p, indices. With 4
// spatial axes and no layout, any number of axes may come before them.
//
// A maximum also gives its position if `indices` is set: flattened over the spatial axes
// ("spatial"), or over the last 1 to 4 axes of x ("global1d") or of the window ("local1d").
extern const Op pool;

// x, weight, constant; reduce ("sum", "prod", "amin", "amax", "argmin" or "argmax"), mode as in
// padding.h, offsets. Reduces the products of the weight and each window of the last axes of x.
extern const Op stencil;

// x; kernel. Gives a column for each window: (batch, channels * cells, windows), whose last two
// axes change places if the layout ends in channels.
extern const Op im2col;
// columns; kernel, sizes. Adds the columns up in the places that they would come from.
extern const Op col2im;

}  // namespace alnico::ops
