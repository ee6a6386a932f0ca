// Triangular systems, and the factorisations that lead to them. Each halves its matrix until little
// is left, so nearly all the work is in matrix products.
#pragma once

#include <vector>

#include "backends/cpu/linalg/matrix.h"

namespace alnico::cpu {

enum class Triangle { lower, unit_lower, upper };

// Replaces `b` with the solution of t @ x = b. It reads only that triangle of `t`.
template <class T>
void solve_triangular(const Strided<T>& t, Triangle triangle, const Matrix<T>& b);

// Fails if the diagonal of a triangular matrix holds a zero.
template <class T>
void require_regular(const Matrix<T>& t);

// Replaces the upper triangle of a Hermitian matrix with u, such that it was adjoint(u) @ u. Fails
// unless it is positive definite.
template <class T>
void factor_cholesky(const Matrix<T>& a);

// Gaussian elimination with partial pivoting, for one square matrix after another.
template <class T>
class Elimination {
 public:
  explicit Elimination(int64_t side);

  // The caller fills this, and `factor` replaces it with L and U.
  const Matrix<T>& matrix() const { return matrix_; }
  void factor();

  bool has_odd_swaps() const;
  // Replaces `b` with the solution. Fails if the matrix is singular.
  void solve(const Matrix<T>& b) const;

 private:
  void factor_columns(int64_t first, int64_t count);
  void factor_panel(int64_t first, int64_t count);

  Workspace<T> matrix_;
  Workspace<T> panel_;           // A few columns, as rows.
  std::vector<int64_t> pivots_;  // The row that each was swapped with, in turn.
};

}  // namespace alnico::cpu
