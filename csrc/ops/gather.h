// Lookups and writes with batch axes, or with a tuple of indices for each element.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// x, indices; axis, batch_dims. `take`, once for each item of the leading axes that both share.
extern const Op gather;
// x, indices; batch_dims. The last axis of `indices` holds positions in the axes after the batch.
extern const Op gather_nd;

// In these `reduce` is as in `scatter`, or "set" for its "none", "subtract" or "divide".
extern const Op scatter_elements;  // x, indices, values; axis, reduce. Like `scatter`.
extern const Op scatter_rows;      // x, indices, values; axis, reduce. Like `index_reduce`.
extern const Op scatter_nd;        // x, indices, values; batch_dims, reduce

// indices, on, off; count, axis, dtype
extern const Op one_hot;

}  // namespace alnico::ops
