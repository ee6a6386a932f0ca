// The matrices that factorisations work on. `T` is double or Complex128, whatever the caller's
// type.
#pragma once

#include "backends/cpu/kernels/simd.h"
#include "core/element.h"
#include "core/memory.h"
#include "core/shape.h"
#include "core/threads.h"

namespace alnico::cpu {

using Complex128 = std::complex<double>;

inline constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

// The doubles in one element.
template <class T>
inline constexpr int kParts = Complex<T> ? 2 : 1;

template <class T>
double* parts_of(T* elements) {
  return reinterpret_cast<double*>(elements);
}

template <class T>
T conjugate(T x) {
  if constexpr (Complex<T>) x.imag(-x.imag());
  return x;
}

// Without the standard's rules for infinities, which cost a branch.
inline Complex128 times(Complex128 a, Complex128 b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}
inline double times(double a, double b) { return a * b; }

// A cheap measure of size, within a factor of sqrt(2) of the absolute value.
inline double magnitude(Complex128 x) { return std::abs(x.real()) + std::abs(x.imag()); }
inline double magnitude(double x) { return std::abs(x); }

// Shorter vectors are not worth a call.
inline constexpr int64_t kShortVector = 8;

// The sum of conj(x[i]) * y[i].
template <class T>
T dot(const T* x, const T* y, int64_t length) {
  if constexpr (!Complex<T>) {
    if (length >= kShortVector) return simd().dot64(x, y, length);
  }
  T sum = 0;
  for (int64_t i = 0; i < length; ++i) sum += times(conjugate(x[i]), y[i]);
  return sum;
}

// y += factor * x
template <class T>
[[gnu::always_inline]] inline void axpy(T* y, T factor, const T* x, int64_t length) {
  if constexpr (!Complex<T>) {
    if (length >= kShortVector) return simd().axpy64(y, factor, x, length);
  }
  for (int64_t i = 0; i < length; ++i) y[i] += times(factor, x[i]);
}

// A matrix to be read, with any strides.
template <class T>
struct Strided {
  const T* data;
  int64_t rows, columns, row_stride, column_stride;
  bool is_conjugated = false;  // Never set for real ones.

  T operator()(int64_t row, int64_t column) const {
    const T element = data[row * row_stride + column * column_stride];
    return is_conjugated ? conjugate(element) : element;
  }
  Strided block(int64_t top, int64_t left, int64_t height, int64_t width) const {
    const T* corner = data + top * row_stride + left * column_stride;
    return {corner, height, width, row_stride, column_stride, is_conjugated};
  }
  Strided transposed() const {
    return {data, columns, rows, column_stride, row_stride, is_conjugated};
  }
  Strided conjugated() const {
    return {data, rows, columns, row_stride, column_stride, Complex<T> && !is_conjugated};
  }
  Strided adjoint() const { return transposed().conjugated(); }
  bool has_plain_rows() const { return column_stride == 1 && !is_conjugated; }
};

// A view of rows whose elements are adjacent.
template <class T>
struct Matrix {
  T* data = nullptr;
  int64_t rows = 0, columns = 0, stride = 0;

  T* operator[](int64_t row) const { return data + row * stride; }
  Matrix block(int64_t top, int64_t left, int64_t height, int64_t width) const {
    return {data + top * stride + left, height, width, stride};
  }
  // All that lies below and to the right of a position.
  Matrix from(int64_t top, int64_t left) const {
    return block(top, left, rows - top, columns - left);
  }
  Strided<T> read() const { return {data, rows, columns, stride, 1}; }

  // Zeros, with this on the diagonal.
  void reset(T diagonal = 0) const {
    for (int64_t i = 0; i < rows; ++i) {
      std::fill_n((*this)[i], columns, T(0));
      if (i < columns) (*this)[i][i] = diagonal;
    }
  }
  void clear_below_diagonal() const {
    for (int64_t i = 1; i < rows; ++i) std::fill_n((*this)[i], std::min(i, columns), T(0));
  }
  void swap_rows(int64_t i, int64_t j) const {
    if (i != j) std::swap_ranges((*this)[i], (*this)[i] + columns, (*this)[j]);
  }
};

// It goes square by square, so that a transposition stays in the cache.
template <class To, class From>
[[gnu::noinline]] void assign_large(const Matrix<To>& target, const Strided<From>& source) {
  constexpr int64_t kSide = 32;
  const bool is_plain = source.has_plain_rows();
  const int64_t width = is_plain ? target.columns : kSide;
  const auto copy_rows = [&](int64_t top, int64_t bottom) {
    for (int64_t left = 0; left < target.columns; left += width) {
      const int64_t count = std::min(width, target.columns - left);
      for (int64_t i = top; i < bottom; ++i) {
        To* const row = target[i] + left;
        const Strided<From> part = source.block(i, left, 1, count);
        if (is_plain) {
          for (int64_t j = 0; j < count; ++j) row[j] = convert<To>(part.data[j]);
        } else {
          for (int64_t j = 0; j < count; ++j) row[j] = convert<To>(part(0, j));
        }
      }
    }
  };
  parallel_for(ceil_div(target.rows, kSide), kSide * target.columns, [&](int64_t i, int64_t end) {
    for (; i < end; ++i) copy_rows(i * kSide, std::min((i + 1) * kSide, target.rows));
  });
}

// Copies, and converts.
template <class To, class From>
void assign(const Matrix<To>& target, const Strided<From>& source) {
  constexpr int64_t kFewElements = 64;
  if (target.rows * target.columns > kFewElements) return assign_large(target, source);
  for (int64_t i = 0; i < target.rows; ++i) {
    for (int64_t j = 0; j < target.columns; ++j) target[i][j] = convert<To>(source(i, j));
  }
}

// A matrix with uninitialised memory of its own.
template <class T>
class Workspace : public Matrix<T> {
 public:
  Workspace(int64_t height, int64_t width)
      : buffer_(checked_multiply(height, spaced(width) * int64_t{sizeof(T)})) {
    static_cast<Matrix<T>&>(*this) = {buffer_.data<T>(), height, width, spaced(width)};
  }
  explicit Workspace(const Strided<T>& source) : Workspace(source.rows, source.columns) {
    assign(*this, source);
  }

 private:
  // Long rows lie an odd number of cache lines apart, so that a column spreads over all sets.
  static int64_t spaced(int64_t width) {
    constexpr int64_t kLine = kAlignment / sizeof(T);
    return width < 4 * kLine ? width : (ceil_div(width, kLine) | 1) * kLine;
  }

  Buffer buffer_;
};

// What a product must update. With `upper`, elements below the diagonal are left unspecified.
enum class Extent { whole, upper };

// c += scale * a @ b. The order of the additions depends on the shapes alone.
template <class T>
void multiply_add(const Matrix<T>& c, double scale, const Strided<T>& a, const Strided<T>& b,
                  Extent extent = Extent::whole);

}  // namespace alnico::cpu
