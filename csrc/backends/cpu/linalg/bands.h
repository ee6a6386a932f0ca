// Reducing a square matrix to a real one with a narrow band, by reflections from both sides.
#pragma once

#include "backends/cpu/linalg/householder.h"

namespace alnico::cpu {

// A symmetric tridiagonal matrix, or an upper bidiagonal one.
struct Band {
  std::vector<double> diagonal;
  std::vector<double> beside;  // Element i joins i and i + 1.

  explicit Band(int64_t side) : diagonal(side), beside(side) {}
};

// a = Q band adjoint(Q), for a Hermitian `a` of which only the lower triangle is read. Q keeps the
// first coordinate as it is, and the result is its part for the others.
template <class T>
Reflectors<T> tridiagonalize(const Matrix<T>& columns, Band& band);

// a = Q band adjoint(P). P too keeps the first coordinate, and has its vectors in `room`.
template <class T>
std::pair<Reflectors<T>, Reflectors<T>> bidiagonalize(const Matrix<T>& columns,
                                                      const Matrix<T>& room, Band& band);

}  // namespace alnico::cpu
