// Linear systems and determinants, for each matrix in the last two axes. The other axes broadcast.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// These two fail for a singular matrix.
extern const Op solve;             // a (..., N, N), b (..., N, K)
extern const Op solve_triangular;  // The same; lower, which is the triangle that it reads

extern const Op det;      // a
extern const Op slogdet;  // a: the determinant's sign, and the logarithm of its absolute value

// In these, a singular value counts as 0 unless it exceeds `rtol` times the largest. That operand
// broadcasts over the matrices, and is by default the type's epsilon times the longer side.
extern const Op matrix_rank;  // a, [rtol]
extern const Op pinv;         // a, [rtol]
extern const Op lstsq;        // a (..., M, N), b (..., M, K), [rtol]: pinv(a) @ b

}  // namespace alnico::ops
