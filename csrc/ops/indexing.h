// Operations that pick elements by index. Negative indices count from the end.
#pragma once

#include "ir/op.h"
#include "ops/reduce_mode.h"

namespace alnico::ops {

extern const Op take;             // x, indices; axis, which the axes of `indices` replace
extern const Op take_along_axis;  // x, indices of the same rank; axis. The other axes broadcast.

// x, indices, values; axis, reduce. A copy of x in which each position of `indices` sends its value
// to the same position with the index as its coordinate along `axis`. `reduce` is "none", with
// which the last in row-major order wins, "sum", "prod", "amin" or "amax".
extern const Op scatter;
// x, indices (1-D), values; axis, reduce. The same for whole slices.
extern const Op index_reduce;
// x, values; axis, start, stop, step. A copy of x with one slice replaced.
extern const Op slice_scatter;

// x, a start for each of the axes; sizes, axes. A block whose place is known only at run time.
extern const Op dynamic_slice;
// x, values, a start for each of the axes; axes. A copy of x with such a block replaced.
extern const Op slice_update;

// indices; size. Checks them against an axis, and makes them non-negative.
extern const Op wrap_indices;

// The shapes of these depend on data.
extern const Op argwhere;          // x: the positions of nonzero elements, as (count, rank)
extern const Op nonzero;           // x: the same, with one result for each axis
extern const Op repeat_positions;  // counts (1-D): each position, as often as its count says

// Integers of any type, as int64.
Value as_indices(const Value& x);

// The call of `scatter` that `index_reduce` stands for.
Call scatter_slices(const Value& x, const Value& indices, const Value& values, const Attrs& attrs);

// What a write of `values` into elements of type `target` stores, following NumPy's assignment.
Value conform(const Value& values, const Type& target);

}  // namespace alnico::ops
