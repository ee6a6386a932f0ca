// Cutting axes into parts, and weaving them together.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// x; axis, and one of: sections, which are equal, or with `uneven` differ by at most 1; cuts, which
// are bounds of slices; sizes. Gives views.
extern const Op split;
// Any number of tensors, which broadcast; axis. Takes one slice from each in turn.
extern const Op concat_interleaved;

// x; axes, block, axis, pixel_shuffle. Moves each block of `axes` into `axis`, whose old position
// varies fastest, or with `pixel_shuffle` slowest.
extern const Op space_to_axis;
extern const Op axis_to_space;  // Its inverse.

}  // namespace alnico::ops
