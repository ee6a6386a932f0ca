#include "backends/cpu/linalg/householder.h"

#include <cmath>

#include "core/interrupt.h"

namespace alnico::cpu {
namespace {

// Reflectors are applied so many at a time. Within such a block, they go in smaller ones.
constexpr int64_t kBlock = 64, kInnerBlock = 16;
// Fewer rows than this, or shorter ones, are not worth matrix products.
constexpr int64_t kLeastRows = 8, kLeastLength = 48;
// A sum of squares between these has neither overflowed nor lost anything to underflow.
constexpr double kLeastSquares = 0x1p-800, kMostSquares = 0x1p800;

enum class Direction { forward, adjoint };

// The upper triangular t for which the product of the reflectors is I - v t adjoint(v), if `v` has
// their vectors as columns.
template <class T>
Workspace<T> triangular_factor(const Matrix<T>& vectors, const T* taus) {
  const int64_t count = vectors.rows;
  Workspace<T> gram(count, count), t(count, count);
  gram.reset();
  t.reset();
  multiply_add<T>(gram, 1, vectors.read().conjugated(), vectors.read().transposed());
  for (int64_t j = 0; j < count; ++j) {
    for (int64_t i = 0; i < j; ++i) t[i][j] = -taus[j] * dot(gram[j] + i, t[i] + i, j - i);
    t[j][j] = taus[j];
  }
  return t;
}

template <class T>
void reflect_one_by_one(const Matrix<T>& stored, const T* taus, Direction direction,
                        const Matrix<T>& x) {
  const bool is_adjoint = direction == Direction::adjoint;
  for (int64_t row = 0; row < x.rows; ++row) {
    for (int64_t step = 0; step < stored.rows; ++step) {
      const int64_t i = is_adjoint ? step : stored.rows - 1 - step, length = x.columns - i - 1;
      const T* const tail = stored[i] + i + 1;
      T* const y = x[row] + i;
      const T share = (is_adjoint ? conjugate(taus[i]) : taus[i]) * (*y + dot(tail, y + 1, length));
      *y -= share;
      axpy(y + 1, -share, tail, length);
    }
  }
}

// Multiplies each row of x by the product of a few reflectors, or by its adjoint.
template <class T>
void reflect(const Matrix<T>& stored, const T* taus, Direction direction, const Matrix<T>& x) {
  const int64_t count = stored.rows;
  if (count == 1 || x.rows < kLeastRows || x.columns < kLeastLength)
    return reflect_one_by_one(stored, taus, direction, x);
  poll_interrupt();
  const Workspace<T> vectors(stored.read());
  vectors.clear_below_diagonal();
  for (int64_t i = 0; i < count; ++i) vectors[i][i] = 1;
  const Workspace<T> t = triangular_factor<T>(vectors, taus);

  const Workspace<T> overlaps(x.rows, count), shares(x.rows, count);
  overlaps.reset();
  shares.reset();
  multiply_add<T>(overlaps, 1, x.read(), vectors.read().adjoint());
  multiply_add<T>(shares, 1, overlaps.read(),
                  direction == Direction::adjoint ? t.read().conjugated() : t.read().transposed());
  multiply_add(x, -1, shares.read(), vectors.read());
}

template <class T>
void factor_in_blocks(const Matrix<T>& columns, T* taus, int64_t block) {
  const int64_t total = std::min(columns.rows, columns.columns);
  for (int64_t first = 0; first < total; first += block) {
    const int64_t count = std::min(block, total - first);
    const Matrix<T> panel = columns.block(first, first, count, columns.columns - first);
    if (count == 1) {
      taus[first] = make_reflector(panel.data, panel.columns);
    } else {
      factor_in_blocks(panel, taus + first, count > kInnerBlock ? kInnerBlock : 1);
    }
    reflect(panel, taus + first, Direction::adjoint, columns.from(first + count, first));
  }
}

// In an identity matrix, a block leaves the rows before its own as they are.
template <class T>
void apply_blocks(const Reflectors<T>& q, const Matrix<T>& x, bool is_identity) {
  const int64_t total = std::ssize(q.taus);
  for (int64_t first = round_up(total, kBlock) - kBlock; first >= 0; first -= kBlock) {
    const int64_t count = std::min(kBlock, total - first);
    reflect(q.vectors.block(first, first, count, x.columns - first), q.taus.data() + first,
            Direction::forward, x.from(is_identity ? first : 0, first));
  }
}

}  // namespace

template <class T>
T make_reflector(T* x, int64_t length) {
  const auto is_zero = [](T element) { return element == T(0); };
  if (std::imag(*x) == 0 && std::all_of(x + 1, x + length, is_zero)) return 0;

  // The reflector does not depend on the vector's scale, so an extreme one is replaced.
  double* const parts = parts_of(x);
  const int64_t count = length * kParts<T>;
  double squares = dot(parts, parts, count);
  int exponent = 0;
  if (squares < kLeastSquares || squares > kMostSquares) {
    double largest = 0;
    for (int64_t i = 0; i < count; ++i) largest = std::max(largest, std::abs(parts[i]));
    if (std::isfinite(largest)) std::frexp(largest, &exponent);
    for (int64_t i = 0; i < count; ++i) parts[i] = std::ldexp(parts[i], -exponent);
    squares = dot(parts, parts, count);
  }

  const double image = -std::copysign(std::sqrt(squares), std::real(*x));
  const T tau = (image - *x) / image, scale = 1.0 / (*x - image);
  for (int64_t i = 1; i < length; ++i) x[i] = times(x[i], scale);
  *x = exponent == 0 ? image : std::ldexp(image, exponent);
  return tau;
}

template <class T>
void Reflectors<T>::apply(const Matrix<T>& x) const {
  apply_blocks(*this, x, false);
}

template <class T>
void Reflectors<T>::expand(const Matrix<T>& columns) const {
  columns.reset(1);
  apply_blocks(*this, columns, true);
}

template <class T>
Reflectors<T> factor_qr(const Matrix<T>& columns) {
  Reflectors<T> q{columns, std::vector<T>(std::min(columns.rows, columns.columns))};
  factor_in_blocks(columns, q.taus.data(), kBlock);
  return q;
}

template double make_reflector(double*, int64_t);
template Complex128 make_reflector(Complex128*, int64_t);
template struct Reflectors<double>;
template struct Reflectors<Complex128>;
template Reflectors<double> factor_qr(const Matrix<double>&);
template Reflectors<Complex128> factor_qr(const Matrix<Complex128>&);

}  // namespace alnico::cpu
