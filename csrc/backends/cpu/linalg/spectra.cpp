#include "backends/cpu/linalg/spectra.h"

#include <cmath>

#include "backends/cpu/linalg/sweeps.h"

namespace alnico::cpu {
namespace {

// For reflectors that keep the first coordinate as it is.
template <class T>
void expand_after_first(const Reflectors<T>& q, const Matrix<T>& columns) {
  if (columns.rows == 0) return;
  columns.reset(1);
  q.expand(columns.from(1, 1));
}

// A selection sort, which moves each vector at most once.
template <class Order>
void sort_spectrum(std::vector<double>& values, Order precedes,
                   std::initializer_list<Matrix<double>> vectors) {
  for (auto next = values.begin(); next != values.end(); ++next) {
    const auto best = std::min_element(next, values.end(), precedes);
    std::iter_swap(next, best);
    for (const Matrix<double>& rows : vectors) {
      if (rows.rows > 0) rows.swap_rows(next - values.begin(), best - values.begin());
    }
  }
}

template <class T>
std::vector<double> square_singular_spectrum(const Matrix<T>& columns, const Matrix<T>& left,
                                             const Matrix<T>& right) {
  const int64_t n = columns.rows;
  Band band(n);
  const Workspace<T> room(n, n);
  const auto [q, p] = bidiagonalize<T>(columns, room, band);
  if (left.rows > 0) q.expand(left);
  expand_after_first(p, right);
  diagonalize_bidiagonal(band, as_reals(left), as_reals(right));
  for (int64_t i = 0; i < n; ++i) {
    if (band.diagonal[i] < 0 && right.rows > 0)
      std::transform(right[i], right[i] + n, right[i], std::negate());
    band.diagonal[i] = std::abs(band.diagonal[i]);
  }
  sort_spectrum(band.diagonal, std::greater(), {as_reals(left), as_reals(right)});
  return std::move(band.diagonal);
}

// The singular values of a tall matrix are those of its R.
template <class T>
std::vector<double> tall_singular_spectrum(const Matrix<T>& columns, const Matrix<T>& left,
                                           const Matrix<T>& right) {
  const int64_t n = columns.rows;
  const Reflectors<T> q = factor_qr(columns);
  const Workspace<T> r(columns.block(0, 0, n, n).read());
  for (int64_t i = 0; i < n; ++i) std::fill(r[i] + i + 1, r[i] + n, T(0));
  if (left.rows == 0) return square_singular_spectrum<T>(r, left, right);
  left.reset(1);
  std::vector<double> values = square_singular_spectrum<T>(r, left.block(0, 0, n, n), right);
  q.apply(left);
  return values;
}

}  // namespace

double normalize(const Matrix<double>& a) {
  double largest = 0;
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < a.columns; ++j) {
      if (std::abs(a[i][j]) <= largest) continue;
      if (!std::isfinite(a[i][j])) return NAN;
      largest = std::abs(a[i][j]);
    }
  }
  // The reciprocal of a subnormal number would overflow.
  const int exponent = std::ilogb(std::max(largest, std::numeric_limits<double>::min()));
  const double factor = std::ldexp(1.0, -exponent);
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < a.columns; ++j) a[i][j] *= factor;
  }
  return std::ldexp(1.0, exponent);
}

void fill_with_nan(const Matrix<double>& a) {
  for (int64_t i = 0; i < a.rows; ++i) std::fill_n(a[i], a.columns, NAN);
}

template <class T>
void hermitian_spectrum(const Matrix<T>& columns, double* values, const Matrix<T>& vectors) {
  const int64_t n = columns.rows;
  columns.clear_below_diagonal();
  const double scale = normalize(as_reals(columns));
  if (std::isnan(scale)) {
    std::fill_n(values, n, NAN);
    return fill_with_nan(as_reals(vectors));
  }
  Band band(n);
  expand_after_first(tridiagonalize(columns, band), vectors);
  diagonalize_tridiagonal(band, as_reals(vectors));
  sort_spectrum(band.diagonal, std::less(), {as_reals(vectors)});
  for (int64_t i = 0; i < n; ++i) values[i] = band.diagonal[i] * scale;
}

template <class T>
void singular_spectrum(const Matrix<T>& columns, double* values, const Matrix<T>& left,
                       const Matrix<T>& right) {
  const int64_t n = columns.rows;
  const double scale = normalize(as_reals(columns));
  if (std::isnan(scale)) {
    std::fill_n(values, n, NAN);
    fill_with_nan(as_reals(left));
    return fill_with_nan(as_reals(right));
  }
  const std::vector<double> found = columns.columns == n
                                        ? square_singular_spectrum(columns, left, right)
                                        : tall_singular_spectrum(columns, left, right);
  for (int64_t i = 0; i < n; ++i) values[i] = found[i] * scale;
}

template void hermitian_spectrum(const Matrix<double>&, double*, const Matrix<double>&);
template void hermitian_spectrum(const Matrix<Complex128>&, double*, const Matrix<Complex128>&);
template void singular_spectrum(const Matrix<double>&, double*, const Matrix<double>&,
                                const Matrix<double>&);
template void singular_spectrum(const Matrix<Complex128>&, double*, const Matrix<Complex128>&,
                                const Matrix<Complex128>&);

}  // namespace alnico::cpu
