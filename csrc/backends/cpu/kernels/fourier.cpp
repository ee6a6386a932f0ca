#include "backends/cpu/kernels/fourier.h"

#include <complex>
#include <numbers>
#include <optional>
#include <vector>

#include "backends/cpu/kernels/lines.h"
#include "backends/cpu/kernels/simd.h"
#include "core/memory.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

// A complex number. Compilers keep the parts of a std::complex in two registers.
using Point = double __attribute__((vector_size(16)));

double* parts_of(Point* x) { return reinterpret_cast<double*>(x); }
const double* parts_of(const Point* x) { return reinterpret_cast<const double*>(x); }

Point conj(Point a) { return a * Point{1, -1}; }
Point turned(Point a) { return conj(Point{a[1], a[0]}); }  // Times -i.
Point times(Point a, Point b) { return a * b[0] - turned(a) * b[1]; }

template <class T>
Point widened(const std::complex<T>& x) {
  return Point{x.real(), x.imag()};
}
template <class T>
std::complex<T> narrowed(Point x) {
  return {static_cast<T>(x[0]), static_cast<T>(x[1])};
}

// exp(-2 pi i k / n) for each k below n.
class Roots {
 public:
  // Two short tables of sines give them all, with one product each.
  explicit Roots(int64_t n) : buffer_(checked_multiply(n, sizeof(Point))) {
    const auto root = [n](int64_t k) {
      const double angle = -2 * std::numbers::pi * (2 * k > n ? k - n : k) / n;
      return Point{std::cos(angle), std::sin(angle)};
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
  for (; n % 8 == 0 && n % 32 != 16; n /= 8) radices.push_back(8);  // 4 * 4 beats 8 * 2.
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
      simd().typed->fft_pass(
          {parts_of(spare), parts_of(x), parts * width, n_ / parts, radix, roots_.parts(), parts});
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
      filter[k] = filter[k == 0 ? 0 : room_ - k] = conj(chirp_[k]) / static_cast<double>(room_);
    }
    const Point* spectrum = core_.run(filter.data(), spare.data(), 1);
    for (int64_t k = 0; k < room_; ++k) response_.push_back(conj(spectrum[k]));
  }

  // The points of each line that each of the two arrays must have room for.
  int64_t room() const { return room_; }

  Point* run(Point* x, Point* spare, int64_t width) const {
    if (room_ == n_) return core_.run(x, spare, width);
    const auto scale = [&](const Point* points, const std::vector<Point>& factors,
                           bool conjugates) {
      simd().typed->scale_points({parts_of(x), parts_of(points), parts_of(factors.data()),
                                  std::ssize(factors), width, conjugates});
    };
    scale(x, chirp_, false);
    std::fill(x + n_ * width, x + room_ * width, Point{});
    scale(core_.run(x, spare, width), response_, true);
    scale(core_.run(x, spare, width), chirp_, true);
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

// A copy between two lines, of which `step(to, from, k)` does a part.
template <class Step>
struct Transfer {
  int64_t steps;
  Step step;
};
template <class Step>
Transfer(int64_t, Step) -> Transfer<Step>;

// Transforms `length` points of each line, which `load` sets and `store` takes.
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
    const int64_t input_stride = lines.input_stride, output_stride = lines.output_stride;
    for (int64_t line = first * width; line < last * width; line += width) {
      const int64_t count = std::min(width, lines.count() - line);
      if (count < width) std::fill_n(points, room, Point{});
      const In* inputs[kSideBySide];
      Out* outputs[kSideBySide];
      for (int64_t i = 0; i < count; ++i) {
        inputs[i] = lines.input<In>(line + i);
        outputs[i] = lines.output<Out>(line + i);
      }
      // The lines advance together, since neighbours along another axis share cache lines.
      const auto run = [&](const auto transfer, auto to, auto from) {
        for (int64_t k = 0; k < transfer.steps; ++k) {
#pragma GCC unroll 4
          for (int64_t i = 0; i < kSideBySide; ++i) {
            if (i < count) transfer.step(to(i), from(i), k);
          }
        }
      };
      run(
          load, [=](int64_t i) { return Line<Point>{points + i, width}; },
          [=](int64_t i) { return Line<const In>{inputs[i], input_stride}; });
      const Point* const results = transform.run(points, points + room, width);
      run(
          store, [=](int64_t i) { return Line<Out>{outputs[i], output_stride}; },
          [=](int64_t i) { return Line<const Point>{results + i, width}; });
    }
  });
}

// The inverse is the forward transform between two conjugations, which `signs` of (1, -1) make.
template <class T>
void complex_to_complex(const Lines& lines, int64_t n, Point signs) {
  const auto load = [=](auto points, auto x, int64_t k) { points[k] = widened(x[k]) * signs; };
  const auto store = [=](auto out, auto points, int64_t k) {
    out[k] = narrowed<T>(points[k] * signs);
  };
  transform_lines<std::complex<T>, std::complex<T>>(lines, n, Transfer{n, load},
                                                    Transfer{n, store});
}

// With an even length, the even and the odd elements are the two parts of a signal half as long.
template <class T>
void real_to_complex(const Lines& lines, int64_t n, Point signs) {
  using Out = std::complex<T>;
  const int64_t half = n / 2;
  const auto result = [=](Point x) { return narrowed<T>(x * signs); };
  if (n % 2) {
    const auto load = [](auto points, auto x, int64_t k) { points[k] = Point{x[k], 0}; };
    const auto store = [=](auto out, auto points, int64_t k) { out[k] = result(points[k]); };
    return transform_lines<T, Out>(lines, n, Transfer{n, load}, Transfer{half + 1, store});
  }
  const Roots roots(n);
  const auto load = [](auto points, auto x, int64_t k) {
    points[k] = Point{x[2 * k], x[2 * k + 1]};
  };
  const auto store = [=, &roots](auto out, auto points, int64_t k) {
    if (k == 0) {
      out[0] = points[0][0] + points[0][1];
      out[half] = points[0][0] - points[0][1];
      return;
    }
    const Point a = points[k] * 0.5, b = conj(points[half - k]) * 0.5;
    const Point even = a + b, odd = times(turned(a - b), roots[k]);
    out[half - k] = result(conj(even - odd));
    out[k] = result(even + odd);
  };
  transform_lines<T, Out>(lines, half, Transfer{half, load}, Transfer{half / 2 + 1, store});
}

template <class T>
void complex_to_real(const Lines& lines, int64_t n, Point signs) {
  using In = std::complex<T>;
  const int64_t half = n / 2;
  const auto operand = [=](const In& x) { return widened(x) * signs; };
  if (n % 2) {
    const auto load = [=](auto points, auto x, int64_t k) {
      points[k] = k == 0 ? Point{x[0].real(), 0} : operand(x[k]);
      if (k > 0) points[n - k] = conj(points[k]);
    };
    const auto store = [](auto out, auto points, int64_t k) { out[k] = points[k][0]; };
    return transform_lines<In, T>(lines, n, Transfer{half + 1, load}, Transfer{n, store});
  }
  const Roots roots(n);
  const auto load = [=, &roots](auto points, auto x, int64_t k) {
    if (k == 0) {
      const double constant = x[0].real(), alternating = x[half].real();
      points[0] = Point{constant + alternating, constant - alternating};
      return;
    }
    const Point a = operand(x[k]), b = conj(operand(x[half - k]));
    const Point even = a + b, odd = turned(times(a - b, roots[k]));
    points[half - k] = conj(even + odd);
    points[k] = even - odd;
  };
  const auto store = [](auto out, auto points, int64_t k) {
    out[2 * k] = points[k][0];
    out[2 * k + 1] = points[k][1];
  };
  transform_lines<In, T>(lines, half, Transfer{half / 2 + 1, load}, Transfer{half, store});
}

template <class T>
void transform_as(const View& x, int axis, Point signs, const View& out) {
  const Lines lines(x, out, axis);
  if (x.dtype == out.dtype) return complex_to_complex<T>(lines, x.shape[axis], signs);
  if (is_kind(x.dtype, kFloat)) return real_to_complex<T>(lines, x.shape[axis], signs);
  complex_to_real<T>(lines, out.shape[axis], signs);
}

}  // namespace

void dft(const View& x, int axis, bool inverse, const View& out) {
  const bool is_single = x.dtype == DType::complex64 || x.dtype == DType::float32;
  (is_single ? transform_as<float> : transform_as<double>)(x, axis, Point{1, inverse ? -1.0 : 1.0},
                                                           out);
}

}  // namespace alnico::cpu
