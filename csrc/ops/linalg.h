// Products of matrices.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

extern const Op matmul;  // a, b, as in NumPy

// The shape of a product. Fails if the shapes surely do not fit.
Dims matmul_shape(const Dims& a, const Dims& b);

}  // namespace alnico::ops
