#include "backends/cpu/kernels/fourier.h"

#include <complex>
#include <numbers>
#include <optional>
#include <span>
#include <vector>

#include "backends/cpu/kernels/lines.h"
#include "backends/cpu/kernels/simd.h"
#include "core/memory.h"
#include "core/threads.h"
#include "core/widest.h"

namespace alnico::cpu {
namespace {

using Point = std::complex<double>;

// Without the standard operator's checks for infinities.
Point times(Point a, Point b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}
Point turned(Point a) { return {a.imag(), -a.real()}; }  // Times -i.

// exp(-2 pi i k / n) for each k below n.
class Roots {
 public:
  // Two short tables of sines give them all, with one product each.
  explicit Roots(int64_t n) : buffer_(checked_multiply(n, sizeof(Point))) {
    const auto root = [n](int64_t k) {
      return std::polar(1.0, -2 * std::numbers::pi * (2 * k > n ? k - n : k) / n);
    };
    Point* roots = buffer_.data<Point>();
    const int64_t block = std::sqrt(n);
    for (int64_t k = 0; k < block; ++k) roots[k] = root(k);
    for (int64_t first = block; first < n; first += block) {
      const Point coarse = root(first);
      for (int64_t k = 0; k < std::min(block, n - first); ++k)
        roots[first + k] = times(coarse, roots[k]);
    }
  }

  Point operator[](int64_t k) const { return buffer_.data<Point>()[k]; }
  const double* parts() const { return buffer_.data<double>(); }

 private:
  Buffer buffer_;
};

// The radices that multiply to n, if all are small.
std::optional<std::vector<int>> factorize(int64_t n) {
  std::vector<int> radices;
  for (; n % 4 == 0; n /= 4) radices.push_back(4);
  for (int radix = 2; radix <= kLargestRadix; ++radix) {
    for (; n % radix == 0; n /= radix) radices.push_back(radix);
  }
  return n == 1 ? std::optional(radices) : std::nullopt;
}

// Stockham's mixed-radix transform, whose passes alternate between two arrays and leave the result
// in order. Like all below, it takes `width` interleaved lines at once.
class Stockham {
 public:
  explicit Stockham(int64_t n) : n_(n), radices_(*factorize(n)), roots_(n) {}

  // Overwrites both arrays, and returns the one with the result.
  Point* run(Point* x, Point* spare, int64_t width) const {
    int64_t parts = 1;
    for (int radix : radices_) {
      simd().typed->fft_pass({reinterpret_cast<double*>(spare), reinterpret_cast<double*>(x),
                              parts * width, n_ / parts, radix, roots_.parts(), parts});
      std::swap(x, spare);
      parts *= radix;
    }
    return x;
  }

 private:
  int64_t n_;
  std::vector<int> radices_;
  Roots roots_;
};

// out[k] = conj(x[k]) * factors[k], along each line.
void conjugate_times(Point* out, const Point* x, const Point* factors, int64_t count,
                     int64_t width) {
  for (int64_t k = 0; k < count; ++k) {
    const Point factor = factors[k];
    for (int64_t i = k * width; i < (k + 1) * width; ++i) out[i] = times(std::conj(x[i]), factor);
  }
}

// The forward transform of any length. Bluestein's method turns an awkward one into a convolution
// with a chirp, which transforms of a convenient length compute.
class Transform {
 public:
  explicit Transform(int64_t n)
      : n_(n), room_(factorize(n) ? n : convenient_length(2 * n - 1)), core_(room_) {
    if (room_ == n) return;
    const Roots roots(2 * n);
    std::vector<Point> filter(room_), spare(room_);
    for (int64_t k = 0, square = 0; k < n; square = (square + 2 * k++ + 1) % (2 * n)) {
      chirp_.push_back(roots[square]);
      filter[k] = filter[k == 0 ? 0 : room_ - k] =
          std::conj(chirp_[k]) / static_cast<double>(room_);
    }
    const Point* spectrum = core_.run(filter.data(), spare.data(), 1);
    for (int64_t k = 0; k < room_; ++k) response_.push_back(std::conj(spectrum[k]));
  }

  // The points of each line that each of the two arrays must have room for.
  int64_t room() const { return room_; }

  Point* run(Point* x, Point* spare, int64_t width) const {
    if (room_ == n_) return core_.run(x, spare, width);
    const auto filter = [&](const Point* points, const std::vector<Point>& factors) {
      widest<conjugate_times>()(x, points, factors.data(), std::ssize(factors), width);
    };
    for (Point& point : std::span(x, n_ * width)) point = std::conj(point);
    filter(x, chirp_);
    std::fill(x + n_ * width, x + room_ * width, 0);
    filter(core_.run(x, spare, width), response_);
    filter(core_.run(x, spare, width), chirp_);
    return x;
  }

 private:
  static int64_t convenient_length(int64_t least) {
    int64_t best = INT64_MAX;
    for (int64_t length : {1, 3, 5, 9, 15}) {
      while (length < least) length = checked_multiply(length, 2);
      best = std::min(best, length);
    }
    return best;
  }

  int64_t n_, room_;
  Stockham core_;
  std::vector<Point> chirp_, response_;
};

// Elements that lie evenly apart.
template <class T>
struct Line {
  T* first;
  int64_t stride;

  T& operator[](int64_t k) const { return first[k * stride]; }
};

// Transforms `length` points of each line, which `load(points, input line)` sets and
// `store(output line, points)` takes.
template <class In, class Out>
void transform_lines(const Lines& lines, int64_t length, auto load, auto store) {
  // Lines side by side fill the vectors in every pass, which pays while they stay in the caches.
  constexpr int64_t kSideBySide = 4, kCachedPoints = 16 << 10;
  const Transform transform(length);
  const bool is_batched =
      lines.count() >= kSideBySide && kSideBySide * transform.room() <= kCachedPoints;
  const int64_t width = is_batched ? kSideBySide : 1,
                room = checked_multiply(transform.room(), width);
  parallel_for(ceil_div(lines.count(), width), 32 * room, [&](int64_t first, int64_t last) {
    const Buffer buffer(checked_multiply(room, 2 * sizeof(Point)));
    Point* const points = buffer.data<Point>();
    for (int64_t line = first * width; line < last * width; line += width) {
      const int64_t count = std::min(width, lines.count() - line);
      if (count < width) std::fill_n(points, room, 0);
      for (int64_t i = 0; i < count; ++i)
        load(Line<Point>{points + i, width},
             Line<const In>{lines.input<In>(line + i), lines.input_stride});
      const Point* const results = transform.run(points, points + room, width);
      for (int64_t i = 0; i < count; ++i)
        store(Line<Out>{lines.output<Out>(line + i), lines.output_stride},
              Line<const Point>{results + i, width});
    }
  });
}

// The inverse is the forward transform between two conjugations, which a `sign` of -1 makes.
Point with_sign(Point x, double sign) { return {x.real(), x.imag() * sign}; }

template <class T>
void complex_to_complex(const Lines& lines, int64_t n, double sign) {
  const auto copy = [=]<class To>(Line<To> to, auto from) {
    for (int64_t k = 0; k < n; ++k) to[k] = To(with_sign(from[k], sign));
  };
  transform_lines<std::complex<T>, std::complex<T>>(lines, n, copy, copy);
}

// With an even length, the even and the odd elements are the two parts of a signal half as long.
template <class T>
void real_to_complex(const Lines& lines, int64_t n, double sign) {
  using Out = std::complex<T>;
  const int64_t half = n / 2;
  if (n % 2) {
    const auto load = [=](auto points, auto x) {
      for (int64_t k = 0; k < n; ++k) points[k] = x[k];
    };
    return transform_lines<T, Out>(lines, n, load, [=](auto out, auto points) {
      for (int64_t k = 0; k <= half; ++k) out[k] = Out(with_sign(points[k], sign));
    });
  }
  const Roots roots(n);
  const auto load = [=](auto points, auto x) {
    for (int64_t k = 0; k < half; ++k) points[k] = {x[2 * k], x[2 * k + 1]};
  };
  transform_lines<T, Out>(lines, half, load, [=, &roots](auto out, auto points) {
    out[0] = points[0].real() + points[0].imag();
    out[half] = points[0].real() - points[0].imag();
    for (int64_t k = 1; 2 * k <= half; ++k) {
      const Point a = points[k] * 0.5, b = std::conj(points[half - k]) * 0.5;
      const Point even = a + b, odd = times(turned(a - b), roots[k]);
      out[half - k] = Out(with_sign(even - odd, -sign));
      out[k] = Out(with_sign(even + odd, sign));
    }
  });
}

template <class T>
void complex_to_real(const Lines& lines, int64_t n, double sign) {
  using In = std::complex<T>;
  const int64_t half = n / 2;
  if (n % 2) {
    const auto load = [=](auto points, auto x) {
      points[0] = x[0].real();
      for (int64_t k = 1; k <= half; ++k)
        points[n - k] = std::conj(points[k] = with_sign(x[k], sign));
    };
    return transform_lines<In, T>(lines, n, load, [=](auto out, auto points) {
      for (int64_t k = 0; k < n; ++k) out[k] = points[k].real();
    });
  }
  const Roots roots(n);
  const auto load = [=, &roots](auto points, auto x) {
    const double constant = x[0].real(), alternating = x[half].real();
    points[0] = {constant + alternating, constant - alternating};
    for (int64_t k = 1; 2 * k <= half; ++k) {
      const Point a = with_sign(x[k], sign), b = with_sign(x[half - k], -sign);
      const Point even = a + b, odd = turned(times(a - b, roots[k]));
      points[half - k] = std::conj(even + odd);
      points[k] = even - odd;
    }
  };
  transform_lines<In, T>(lines, half, load, [=](auto out, auto points) {
    for (int64_t k = 0; k < half; ++k) {
      out[2 * k] = points[k].real();
      out[2 * k + 1] = points[k].imag();
    }
  });
}

template <class T>
void transform_as(const View& x, int axis, double sign, const View& out) {
  const Lines lines(x, out, axis);
  if (x.dtype == out.dtype) return complex_to_complex<T>(lines, x.shape[axis], sign);
  if (is_kind(x.dtype, kFloat)) return real_to_complex<T>(lines, x.shape[axis], sign);
  complex_to_real<T>(lines, out.shape[axis], sign);
}

}  // namespace

void dft(const View& x, int axis, bool inverse, const View& out) {
  const bool is_single = x.dtype == DType::complex64 || x.dtype == DType::float32;
  (is_single ? transform_as<float> : transform_as<double>)(x, axis, inverse ? -1 : 1, out);
}

}  // namespace alnico::cpu
