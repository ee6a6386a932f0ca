#include "backends/cpu/linalg/sweeps.h"

#include <cmath>

#include "core/interrupt.h"
#include "core/numeric_errors.h"

namespace alnico::cpu {
namespace {

// Two or three are usual.
constexpr int64_t kMostSweepsPerValue = 60;

// Collects the rotations of many sweeps, and then takes one strip of columns through them all while
// it stays in the cache.
class Rotations {
 public:
  explicit Rotations(const Matrix<double>& rows) : rows_(rows) {}

  // Room for the rotations of rows i and i + 1, for each i from `first` up to `last`.
  Rotation* sweep(int64_t first, int64_t last) {
    if (rotations_.size() > kMostKept) apply();
    sweeps_.push_back({first, last});
    rotations_.resize(rotations_.size() + (last - first));
    return &rotations_[rotations_.size() - (last - first)];
  }

  void apply() {
    if (sweeps_.empty()) return;
    poll_interrupt();
    const int64_t strips = rows_.rows > 0 ? ceil_div(rows_.columns, kRotatedColumns) : 0;
    parallel_for(strips, std::ssize(rotations_) * kRotatedColumns,
                 [&](int64_t first, int64_t last) {
                   for (int64_t strip = first; strip < last; ++strip)
                     apply_to_strip(strip * kRotatedColumns);
                 });
    sweeps_.clear();
    rotations_.clear();
  }

 private:
  static constexpr size_t kMostKept = 1 << 15;

  struct Sweep {
    int64_t first, last;
  };

  void apply_to_strip(int64_t left) const {
    // Later sweeps never reach further down.
    const int64_t height = sweeps_[0].last + 1;
    const Matrix<double> home =
        rows_.block(0, left, height, std::min(kRotatedColumns, rows_.columns - left));
    const Buffer buffer(height * kRotatedColumns * sizeof(double));
    Matrix<double> strip{buffer.data<double>(), height, kRotatedColumns, kRotatedColumns};
    if (home.columns < strip.columns) strip.reset();
    strip.columns = home.columns;
    assign(strip, home.read());
    const Rotation* next = rotations_.data();
    for (const auto [first, last] : sweeps_) {
      simd().rotate64(strip[first], strip.stride, next, last - first);
      next += last - first;
    }
    assign(home, strip.read());
  }

  Matrix<double> rows_;
  std::vector<Sweep> sweeps_;
  std::vector<Rotation> rotations_;
};

// Finds the rotation that turns (x, y) into (length, 0), and returns that length.
double annihilate(double x, double y, Rotation& rotation) {
  constexpr double kLeastSquares = 0x1p-900, kMagnification = 0x1p600;
  const double squares = x * x + y * y;
  if (y == 0) {
    rotation = {1, 0};
    return x;
  }
  if (squares < kLeastSquares)
    return annihilate(x * kMagnification, y * kMagnification, rotation) / kMagnification;
  const double length = std::sqrt(squares);
  rotation = {x / length, y / length};
  return length;
}

// Calls `sweep(first, last)` on the lowest block that nothing splits, until there is none.
void iterate(Band& band, double negligible, FunctionRef<void(int64_t, int64_t)> sweep) {
  const double *d = band.diagonal.data(), *e = band.beside.data();
  const auto splits_at = [&](int64_t i) {
    return std::abs(e[i]) <=
           std::max(negligible, 0.5 * kEpsilon * (std::abs(d[i]) + std::abs(d[i + 1])));
  };
  int64_t sweeps_left = kMostSweepsPerValue * std::ssize(band.diagonal);
  for (int64_t last = std::ssize(band.diagonal) - 1; last > 0;) {
    int64_t first = last;
    while (first > 0 && !splits_at(first - 1)) --first;
    if (first > 0) band.beside[first - 1] = 0;
    if (first == last) {
      --last;
    } else if (sweeps_left-- > 0) {
      sweep(first, last);
    } else {
      throw LinAlgError("the iteration did not converge");
    }
  }
}

// In the sweeps, `d` and `e` start at the block, which has `count` elements beside its diagonal.

void sweep_tridiagonal(double* d, double* e, int64_t count, Rotation* rotations) {
  // Wilkinson's shift: the eigenvalue of the last 2x2 block that is nearer to its last element.
  const double gap = (d[count - 1] - d[count]) / 2, corner = e[count - 1];
  const double shift =
      d[count] - corner * corner / (gap + std::copysign(std::hypot(gap, corner), gap));
  double x = d[0] - shift, bulge = e[0];
  for (int64_t i = 0; i < count; ++i) {
    const double length = annihilate(x, bulge, rotations[i]);
    const auto [cosine, sine] = rotations[i];
    if (i > 0) e[i - 1] = length;
    const double mixed = (d[i + 1] - d[i]) * sine + 2 * cosine * e[i];
    d[i] += sine * mixed;
    d[i + 1] -= sine * mixed;
    x = e[i] = cosine * mixed - e[i];
    if (i + 1 == count) break;
    bulge = sine * e[i + 1];
    e[i + 1] *= cosine;
  }
}

void rotate(double& x, double& y, Rotation by) {
  const double turned = by.cosine * x + by.sine * y;
  y = by.cosine * y - by.sine * x;
  x = turned;
}

// Golub and Kahan's step. The diagonal has no zero.
void sweep_bidiagonal(double* d, double* e, int64_t count, Rotation* left, Rotation* right) {
  // The smaller singular value of the last 2x2 block.
  const double a = std::abs(d[count - 1]), b = std::abs(d[count]), corner = e[count - 1];
  const double shift = 2 * a * b / (std::hypot(a + b, corner) + std::hypot(a - b, corner));
  double x = (std::abs(d[0]) - shift) * (std::copysign(1.0, d[0]) + shift / d[0]), bulge = e[0];
  for (int64_t i = 0; i < count; ++i) {
    const double length = annihilate(x, bulge, right[i]);
    if (i > 0) e[i - 1] = length;
    rotate(d[i], e[i], right[i]);
    bulge = right[i].sine * d[i + 1];
    d[i + 1] *= right[i].cosine;

    d[i] = annihilate(d[i], bulge, left[i]);
    rotate(e[i], d[i + 1], left[i]);
    if (i + 1 == count) break;
    x = e[i];
    bulge = left[i].sine * e[i + 1];
    e[i + 1] *= left[i].cosine;
  }
}

// Demmel and Kahan's step without a shift, which splits a zero on the diagonal off at the end.
void sweep_singular(double* d, double* e, int64_t count, Rotation* left, Rotation* right) {
  Rotation of_rows = {1, 0}, of_columns = {1, 0};
  for (int64_t i = 0; i < count; ++i) {
    const double length = annihilate(d[i] * of_columns.cosine, e[i], of_columns);
    if (i > 0) e[i - 1] = of_rows.sine * length;
    d[i] = annihilate(of_rows.cosine * length, d[i + 1] * of_columns.sine, of_rows);
    left[i] = of_rows;
    right[i] = of_columns;
  }
  const double rest = d[count] * of_columns.cosine;
  d[count] = rest * of_rows.cosine;
  e[count - 1] = rest * of_rows.sine;
}

}  // namespace

void diagonalize_tridiagonal(Band& band, const Matrix<double>& vectors) {
  Rotations rotations(vectors);
  iterate(band, kEpsilon * kEpsilon, [&](int64_t first, int64_t last) {
    sweep_tridiagonal(&band.diagonal[first], &band.beside[first], last - first,
                      rotations.sweep(first, last));
  });
  rotations.apply();
}

void diagonalize_bidiagonal(Band& band, const Matrix<double>& left, const Matrix<double>& right) {
  constexpr double kNegligible = kEpsilon / 16;
  Rotations of_left(left), of_right(right);
  iterate(band, kNegligible, [&](int64_t first, int64_t last) {
    bool is_singular = false;
    for (int64_t i = first; i <= last; ++i) {
      if (std::abs(band.diagonal[i]) > kNegligible) continue;
      band.diagonal[i] = 0;
      is_singular = true;
    }
    const auto sweep = is_singular ? sweep_singular : sweep_bidiagonal;
    sweep(&band.diagonal[first], &band.beside[first], last - first, of_left.sweep(first, last),
          of_right.sweep(first, last));
  });
  of_left.apply();
  of_right.apply();
}

}  // namespace alnico::cpu
