// Making a band diagonal by the implicitly shifted QR iteration.
//
// The band must be finite, with a norm near 1 or of 0. The rotations are also applied to the rows
// of some real matrices, which may be empty.
#pragma once

#include "backends/cpu/linalg/bands.h"

namespace alnico::cpu {

void diagonalize_tridiagonal(Band& band, const Matrix<double>& vectors);
// The diagonal may end up with negative elements.
void diagonalize_bidiagonal(Band& band, const Matrix<double>& left, const Matrix<double>& right);

}  // namespace alnico::cpu
