// Products of matrices and vectors.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

extern const Op matmul;     // a, b, as in NumPy
extern const Op tensordot;  // a, b; a_axes, b_axes, which are summed over in pairs
extern const Op vecdot;     // a, b; axis. `a` is conjugated.
extern const Op cross;      // a, b; axis
extern const Op einsum;     // any number of tensors; equation

// x; offset, first, second. A copy of a diagonal of those two axes, along a new last axis.
extern const Op diagonal;
// x; offset. Square matrices that have the vectors along the last axis on that diagonal.
extern const Op embed_diagonal;

// The shape of a product. Fails if the shapes surely do not fit.
Dims matmul_shape(const Dims& a, const Dims& b);

}  // namespace alnico::ops
