#include "backends/cpu/linalg/elimination.h"

#include <cmath>

#include "core/interrupt.h"
#include "core/numeric_errors.h"

namespace alnico::cpu {
namespace {

// Halving stops at these sizes.
constexpr int64_t kLeafRows = 2 * kTileRows, kLeafColumns = 16;
// Each task solves for this many columns.
constexpr int64_t kTaskColumns = 64;

int64_t first_half(int64_t count, int64_t unit) { return round_up(count / 2, unit); }

template <class T, class Divisor>
void divide(T* x, int64_t length, Divisor divisor) {
  for (int64_t i = 0; i < length; ++i) x[i] /= divisor;
}

template <class T>
void substitute(const Strided<T>& t, Triangle triangle, const Matrix<T>& b) {
  const int64_t n = t.rows;
  const bool is_upper = triangle == Triangle::upper;
  if (n <= kLeafRows) {
    for (int64_t step = 0; step < n; ++step) {
      const int64_t i = is_upper ? n - 1 - step : step, first_known = is_upper ? i + 1 : 0;
      if (b.columns == 1) {
        T rest = *b[i];
        for (int64_t j = first_known; j < first_known + step; ++j) rest -= times(t(i, j), *b[j]);
        *b[i] = rest;
      } else {
        for (int64_t j = first_known; j < first_known + step; ++j)
          axpy(b[i], -t(i, j), b[j], b.columns);
      }
      if (triangle != Triangle::unit_lower) divide(b[i], b.columns, t(i, i));
    }
    return;
  }
  struct Rows {
    int64_t first, count;
  };
  const int64_t half = first_half(n, kLeafRows);
  Rows early = {0, half}, late = {half, n - half};
  if (is_upper) std::swap(early, late);
  const auto of_t = [&](Rows i, Rows j) { return t.block(i.first, j.first, i.count, j.count); };
  const auto of_b = [&](Rows i) { return b.block(i.first, 0, i.count, b.columns); };
  substitute(of_t(early, early), triangle, of_b(early));
  multiply_add(of_b(late), -1, of_t(late, early), of_b(early).read());
  substitute(of_t(late, late), triangle, of_b(late));
}

// The position of the largest element, or of a NaN.
template <class T>
int64_t find_pivot(const T* x, int64_t length) {
  int64_t best = 0;
  double largest = 0;
  for (int64_t i = 0; i < length; ++i) {
    const double size = magnitude(x[i]);
    if (size <= largest) continue;
    if (std::isnan(size)) return i;
    best = i;
    largest = size;
  }
  return best;
}

}  // namespace

template <class T>
void solve_triangular(const Strided<T>& t, Triangle triangle, const Matrix<T>& b) {
  if (t.rows > kLeafRows && !t.has_plain_rows())
    return solve_triangular(Workspace<T>(t).read(), triangle, b);
  if (b.columns <= kTaskColumns) return substitute(t, triangle, b);
  const auto run = [&](int64_t first, int64_t last) {
    for (int64_t left = first * kTaskColumns; left < last * kTaskColumns; left += kTaskColumns)
      substitute(t, triangle, b.block(0, left, b.rows, std::min(kTaskColumns, b.columns - left)));
  };
  parallel_for(ceil_div(b.columns, kTaskColumns), t.rows * t.rows * kTaskColumns / 2, run);
}

template <class T>
void require_regular(const Matrix<T>& t) {
  for (int64_t i = 0; i < t.rows; ++i) {
    if (t[i][i] == T(0)) throw LinAlgError("the matrix is singular");
  }
}

template <class T>
void factor_cholesky(const Matrix<T>& a) {
  const int64_t n = a.rows;
  if (n <= kLeafRows) {
    for (int64_t k = 0; k < n; ++k) {
      const double square = std::real(a[k][k]);
      if (!(square > 0)) throw LinAlgError("the matrix is not positive definite");
      const double root = std::sqrt(square);
      a[k][k] = root;
      divide(a[k] + k + 1, n - k - 1, root);
      for (int64_t i = k + 1; i < n; ++i) axpy(a[i] + i, -conjugate(a[k][i]), a[k] + i, n - i);
    }
    return;
  }
  poll_interrupt();
  const int64_t half = first_half(n, kLeafRows);
  const Matrix<T> corner = a.block(0, 0, half, half), beside = a.block(0, half, half, n - half);
  factor_cholesky(corner);
  solve_triangular(corner.read().adjoint(), Triangle::lower, beside);
  multiply_add(a.from(half, half), -1, beside.read().adjoint(), beside.read(), Extent::upper);
  factor_cholesky(a.from(half, half));
}

template <class T>
Elimination<T>::Elimination(int64_t side)
    : matrix_(side, side), panel_(std::min(side, kLeafColumns), side), pivots_(side) {}

template <class T>
void Elimination<T>::factor() {
  factor_columns(0, matrix_.rows);
}

template <class T>
void Elimination<T>::factor_columns(int64_t first, int64_t count) {
  if (count <= kLeafColumns) return factor_panel(first, count);
  poll_interrupt();
  const int64_t half = first_half(count, kLeafColumns), middle = first + half;
  const int64_t below = matrix_.rows - middle, rest = count - half;
  factor_columns(first, half);
  const Matrix<T> beside = matrix_.block(first, middle, half, rest);
  solve_triangular(matrix_.block(first, first, half, half).read(), Triangle::unit_lower, beside);
  multiply_add(matrix_.block(middle, middle, below, rest), -1,
               matrix_.block(middle, first, below, half).read(), beside.read());
  factor_columns(middle, rest);
}

// Whole rows are swapped at once, so the other columns need no later attention.
template <class T>
void Elimination<T>::factor_panel(int64_t first, int64_t count) {
  const int64_t height = matrix_.rows - first;
  const Matrix<T> home = matrix_.block(first, first, height, count);
  const Matrix<T> columns = panel_.block(0, 0, count, height);
  assign(columns, home.read().transposed());
  for (int64_t k = 0; k < count; ++k) {
    T* const column = columns[k];
    const int64_t pivot = k + find_pivot(column + k, height - k), below = height - k - 1;
    pivots_[first + k] = first + pivot;
    if (count < matrix_.columns) matrix_.swap_rows(first + k, first + pivot);
    for (int64_t j = 0; j < count; ++j) std::swap(columns[j][k], columns[j][pivot]);
    if (column[k] == T(0)) continue;
    divide(column + k + 1, below, column[k]);
    for (int64_t j = k + 1; j < count; ++j)
      axpy(columns[j] + k + 1, -columns[j][k], column + k + 1, below);
  }
  assign(home, columns.read().transposed());
}

template <class T>
bool Elimination<T>::has_odd_swaps() const {
  bool is_odd = false;
  for (int64_t i = 0; i < matrix_.rows; ++i) is_odd ^= pivots_[i] != i;
  return is_odd;
}

template <class T>
void Elimination<T>::solve(const Matrix<T>& b) const {
  require_regular<T>(matrix_);
  for (int64_t i = 0; i < matrix_.rows; ++i) b.swap_rows(i, pivots_[i]);
  solve_triangular(matrix_.read(), Triangle::unit_lower, b);
  solve_triangular(matrix_.read(), Triangle::upper, b);
}

template void solve_triangular(const Strided<double>&, Triangle, const Matrix<double>&);
template void solve_triangular(const Strided<Complex128>&, Triangle, const Matrix<Complex128>&);
template void require_regular(const Matrix<double>&);
template void require_regular(const Matrix<Complex128>&);
template void factor_cholesky(const Matrix<double>&);
template void factor_cholesky(const Matrix<Complex128>&);
template class Elimination<double>;
template class Elimination<Complex128>;

}  // namespace alnico::cpu
