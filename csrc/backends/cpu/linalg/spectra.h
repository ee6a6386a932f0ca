// Eigenvalues and singular values.
//
// Each function destroys its matrix, which is not empty. It writes one vector to each row of the
// matrices for them, and computes none if those have no rows. If an element is NaN or infinite, all
// results are NaN.
#pragma once

#include "backends/cpu/linalg/matrix.h"

namespace alnico::cpu {

// For a Hermitian matrix, of which it reads the lower triangle. The values rise.
template <class T>
void hermitian_spectrum(const Matrix<T>& columns, double* values, const Matrix<T>& vectors);

// For a matrix that is at least as tall as wide. The values fall. `left` may have further rows,
// which complete the basis.
template <class T>
void singular_spectrum(const Matrix<T>& columns, double* values, const Matrix<T>& left,
                       const Matrix<T>& right);

// For any square matrix, which is not transposed. The vectors have length 1.
void general_spectrum(const Matrix<Complex128>& a, Complex128* values,
                      const Matrix<Complex128>& vectors);

// A complex matrix as a real one of twice the width.
template <class T>
Matrix<double> as_reals(const Matrix<T>& a) {
  return {parts_of(a.data), a.rows, a.columns * kParts<T>, a.stride * kParts<T>};
}

// Divides by the power of two that brings the largest element near 1, so that no square overflows.
// Returns that power, or NaN if an element is not finite.
double normalize(const Matrix<double>& a);

void fill_with_nan(const Matrix<double>& a);

}  // namespace alnico::cpu
