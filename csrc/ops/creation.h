// Operations that make a tensor from sizes, or a size from a tensor.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

extern const Op iota;         // count: 0, 1, ..., count - 1 as int64
extern const Op full;         // value; shape, dtype
extern const Op arange;       // start, stop, step, which are literals; dtype
extern const Op linspace;     // start, stop; count, endpoint, dtype
extern const Op eye;          // rows, columns, k, dtype
extern const Op tril, triu;   // x; k
extern const Op band_part;    // x, and the diagonals to keep below and above; all if negative
extern const Op coordinates;  // shape, axis, dtype: each element's position along the axis

// The position of each element along `axis`, in a shape that broadcasts to that of x.
Value positions_along(const Value& x, int axis);

// x: an empty tensor of shape (x, 0). This is how a tensor's value becomes a size.
extern const Op read_size;

}  // namespace alnico::ops
