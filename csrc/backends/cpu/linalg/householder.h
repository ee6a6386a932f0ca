// Householder reflections, and the QR factorisation.
//
// Here, and in all that builds on it, a matrix named `columns` holds each column of the caller's
// matrix as a row, so that the vectors which are reflected have adjacent elements.
#pragma once

#include <vector>

#include "backends/cpu/linalg/matrix.h"

namespace alnico::cpu {

// Finds H = I - tau v adjoint(v), with v[0] = 1, whose adjoint turns x into a real multiple of the
// first unit vector. It stores that multiple in x[0] and v behind it, and returns tau.
template <class T>
T make_reflector(T* x, int64_t length);

// The unitary matrix Q = H[0] H[1] ..., in which the vector of H[i] is in row i, from element i on.
template <class T>
struct Reflectors {
  Matrix<T> vectors;
  std::vector<T> taus;

  // Replaces each row of x, taken as a column vector, with Q times it.
  void apply(const Matrix<T>& x) const;
  // Writes as many of the columns of Q as fit.
  void expand(const Matrix<T>& columns) const;
};

// Leaves R where the reflectors are not: on and before the diagonal of `columns`.
template <class T>
Reflectors<T> factor_qr(const Matrix<T>& columns);

}  // namespace alnico::cpu
