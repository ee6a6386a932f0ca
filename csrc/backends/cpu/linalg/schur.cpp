// The eigenvalues of any square matrix, from its complex Schur form.
#include <cmath>
#include <vector>

#include "backends/cpu/linalg/spectra.h"
#include "core/interrupt.h"
#include "core/numeric_errors.h"

namespace alnico::cpu {
namespace {

using Square = Matrix<Complex128>;

constexpr int kMostSweepsToSplit = 300;
// After so many sweeps without a split, one takes an arbitrary shift, which breaks a cycle.
constexpr int kPatience = 10;
constexpr double kNegligible = kEpsilon * kEpsilon;

// Scales rows and columns by powers of two until each pair has similar sums, which keeps the
// eigenvalues and makes them less sensitive. Returns the factors of the columns.
std::vector<double> balance(const Square& a) {
  constexpr int kMostRounds = 32;
  constexpr double kLeastGain = 0.95;
  std::vector<double> factors(a.rows, 1);
  bool has_changed = true;
  for (int round = 0; has_changed && round < kMostRounds; ++round) {
    has_changed = false;
    for (int64_t i = 0; i < a.rows; ++i) {
      double down = 0, across = 0;
      for (int64_t j = 0; j < a.rows; ++j) {
        down += magnitude(a[j][i]);
        across += magnitude(a[i][j]);
      }
      if (down == 0 || across == 0) continue;
      const double factor = std::ldexp(1.0, (std::ilogb(across) - std::ilogb(down)) / 2);
      if (down * factor + across / factor >= kLeastGain * (down + across)) continue;
      has_changed = true;
      factors[i] *= factor;
      for (int64_t j = 0; j < a.rows; ++j) {
        a[j][i] *= factor;
        a[i][j] /= factor;
      }
    }
  }
  return factors;
}

// Makes `a` upper triangular by unitary similarities, whose product has the rows of `basis` as its
// columns.
class Schur {
 public:
  Schur(const Square& a, const Square& basis) : a_(a), basis_(basis), side_(a.rows) {
    basis.reset(1);
    for (int64_t column = 0; column + 2 < side_; ++column) {
      poll_interrupt();
      for (int64_t i = side_ - 2; i > column; --i) annihilate(i, column, side_);
    }
    for (int64_t last = side_ - 1; last > 0; --last) isolate(last);
  }

 private:
  // Rotates coordinates i and i + 1 so that (x, y) loses its second part. Their rows are zero
  // before `left`, and their columns from `bottom` on.
  void rotate(int64_t i, Complex128 x, Complex128 y, int64_t left, int64_t bottom) {
    if (y == 0.0) return;
    const double length = std::hypot(std::abs(x), std::abs(y));
    const Complex128 cosine = x / length, sine = y / length;
    const auto turn = [](Complex128& p, Complex128& q, Complex128 c, Complex128 s) {
      const Complex128 turned = times(c, p) + times(s, q);
      q = times(conjugate(c), q) - times(conjugate(s), p);
      p = turned;
    };
    for (int64_t j = left; j < side_; ++j)
      turn(a_[i][j], a_[i + 1][j], conjugate(cosine), conjugate(sine));
    for (int64_t j = 0; j < bottom; ++j) turn(a_[j][i], a_[j][i + 1], cosine, sine);
    if (basis_.rows == 0) return;
    for (int64_t j = 0; j < side_; ++j) turn(basis_[i][j], basis_[i + 1][j], cosine, sine);
  }

  // Clears the element below (i, column).
  void annihilate(int64_t i, int64_t column, int64_t bottom) {
    if (magnitude(a_[i + 1][column]) > kNegligible * kNegligible)
      rotate(i, a_[i][column], a_[i + 1][column], column, bottom);
    a_[i + 1][column] = 0;
  }

  bool splits_before(int64_t i) const {
    const double neighbours = magnitude(a_[i - 1][i - 1]) + magnitude(a_[i][i]);
    return magnitude(a_[i][i - 1]) <= std::max(kNegligible, kEpsilon * neighbours);
  }

  // The eigenvalue of the 2x2 block that ends at i which is nearer to its last element.
  Complex128 wilkinson_shift(int64_t i) const {
    const Complex128 gap = (a_[i - 1][i - 1] - a_[i][i]) / 2.0, cross = a_[i - 1][i] * a_[i][i - 1];
    const Complex128 root = std::sqrt(gap * gap + cross);
    const Complex128 far = std::real(conjugate(gap) * root) < 0 ? gap - root : gap + root;
    return far == 0.0 ? a_[i][i] : a_[i][i] - cross / far;
  }

  // Sweeps until the row has nothing before its diagonal.
  void isolate(int64_t last) {
    poll_interrupt();
    for (int sweep = 1; sweep <= kMostSweepsToSplit; ++sweep) {
      int64_t first = last;
      while (first > 0 && !splits_before(first)) --first;
      if (first > 0) a_[first][first - 1] = 0;
      if (first == last) return;
      const Complex128 shift = sweep % kPatience == 0
                                   ? a_[last][last] + 0.75 * magnitude(a_[last][last - 1])
                                   : wilkinson_shift(last);
      const auto bottom = [&](int64_t i) { return std::min(i + 2, last) + 1; };
      rotate(first, a_[first][first] - shift, a_[first + 1][first], first, bottom(first));
      for (int64_t i = first + 1; i < last; ++i) annihilate(i, i - 1, bottom(i));
    }
    throw LinAlgError("the iteration did not converge");
  }

  Square a_, basis_;
  int64_t side_;
};

// The conjugate of eigenvector k of a triangular matrix, which is zero after element k.
void back_substitute(const Square& t, int64_t k, Complex128* x) {
  constexpr double kLargest = 0x1p200;
  const double least_gap = std::max(kEpsilon * magnitude(t[k][k]), kNegligible);
  x[k] = 1;
  for (int64_t i = k - 1; i >= 0; --i) {
    const Complex128 gap = t[k][k] - t[i][i];
    x[i] = conjugate(dot(x + i + 1, t[i] + i + 1, k - i) /
                     (magnitude(gap) < least_gap ? least_gap : gap));
    if (const double size = magnitude(x[i]); size > kLargest) {
      for (int64_t j = i; j <= k; ++j) x[j] /= size;
    }
  }
}

// Gives it length 1, and makes its largest element real and positive.
void standardize(Complex128* x, int64_t length) {
  const auto is_smaller = [](Complex128 a, Complex128 b) { return std::abs(a) < std::abs(b); };
  const Complex128 largest = *std::max_element(x, x + length, is_smaller);
  for (int64_t i = 0; i < length; ++i) x[i] /= largest;
  const double norm = std::sqrt(std::real(dot(x, x, length)));
  for (int64_t i = 0; i < length; ++i) x[i] /= norm;
}

// The vectors are those of the matrix before it was balanced by `factors`.
void decompose(const Square& a, const std::vector<double>& factors, Complex128* values,
               const Square& vectors) {
  const int64_t n = a.rows;
  const double scale = normalize(as_reals(a));
  const Workspace<Complex128> basis(vectors.rows, n), local(vectors.rows, n);
  Schur(a, basis);
  for (int64_t i = 0; i < n; ++i) values[i] = a[i][i] * scale;
  if (vectors.rows == 0) return;

  local.reset();
  vectors.reset();
  for (int64_t k = 0; k < n; ++k) back_substitute(a, k, local[k]);
  multiply_add(vectors, 1, local.read().conjugated(), basis.read());
  for (int64_t k = 0; k < n; ++k) {
    for (int64_t i = 0; i < n; ++i) vectors[k][i] *= factors[i];
    standardize(vectors[k], n);
  }
}

// For a matrix whose largest element is near 1.
bool has_small_residuals(const Square& a, const Complex128* values, const Square& vectors) {
  const int64_t n = a.rows;
  const Workspace<Complex128> images(vectors.rows, n);
  images.reset();
  multiply_add<Complex128>(images, 1, vectors.read(), a.read().transposed());
  for (int64_t k = 0; k < vectors.rows; ++k) {
    for (int64_t i = 0; i < n; ++i) {
      if (!(magnitude(images[k][i] - values[k] * vectors[k][i]) <= 8 * n * kEpsilon)) return false;
    }
  }
  return true;
}

}  // namespace

void general_spectrum(const Square& a, Complex128* values, const Square& vectors) {
  const int64_t n = a.rows;
  const double scale = normalize(as_reals(a));
  if (std::isnan(scale)) {
    std::fill_n(values, n, Complex128(NAN, NAN));
    return fill_with_nan(as_reals(vectors));
  }
  const Workspace<Complex128> balanced(a.read());
  const std::vector<double> factors = balance(balanced), ones(n, 1);
  decompose(balanced, factors, values, vectors);
  // Undoing the balance can magnify the errors of the vectors without bound.
  if (factors != ones && !has_small_residuals(a, values, vectors))
    decompose(a, ones, values, vectors);
  for (int64_t i = 0; i < n; ++i) values[i] *= scale;
}

}  // namespace alnico::cpu
