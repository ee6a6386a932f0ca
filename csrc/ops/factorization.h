// Factorisations of each matrix in the last two axes, with NumPy's definitions.
//
// `cholesky` and `eigh` read the lower triangle, and their gradients are Hermitian.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

extern const Op cholesky;  // a: the lower factor

// Without the attribute `vectors`, each of these gives only R, or only the values.
extern const Op qr;    // a; vectors, full. Gives Q and R.
extern const Op eigh;  // a; vectors. Gives rising values, and vectors as columns.
extern const Op eig;   // a; vectors. The same for any square matrix, complex and in no order.
extern const Op svd;   // a; vectors, full. Gives U, falling values, and the adjoint of V.

}  // namespace alnico::ops
