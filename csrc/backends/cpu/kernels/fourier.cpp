#include "backends/cpu/kernels/fourier.h"

#include <complex>
#include <numbers>
#include <optional>
#include <vector>

#include "backends/cpu/kernels/lines.h"
#include "core/memory.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

using Point = std::complex<double>;

// Beyond this, a prime factor's quadratic butterfly costs more than Bluestein's method.
constexpr int kLargestRadix = 31;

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
// in order.
class Stockham {
 public:
  explicit Stockham(int64_t n) : n_(n), radices_(*factorize(n)), roots_(n) {}

  // Overwrites both arrays, and returns the one with the result.
  Point* run(Point* x, Point* spare) const {
    int64_t done = 1;
    for (int radix : radices_) {
      switch (radix) {
        case 2: pass<2>(spare, x, radix, done); break;
        case 3: pass<3>(spare, x, radix, done); break;
        case 4: pass<4>(spare, x, radix, done); break;
        case 5: pass<5>(spare, x, radix, done); break;
        default: pass<0>(spare, x, radix, done);
      }
      std::swap(x, spare);
      done *= radix;
    }
    return x;
  }

 private:
  // Splits each of `done` interleaved transforms into `radix` shorter ones.
  template <int Fixed>
  void pass(Point* out, const Point* x, int any_radix, int64_t done) const {
    const int radix = Fixed ? Fixed : any_radix;
    const int64_t gap = n_ / radix;
    Point unit[kLargestRadix], twiddles[kLargestRadix], a[kLargestRadix], b[kLargestRadix];
    for (int k = 0; k < radix; ++k) unit[k] = roots_[k * gap];
    for (int64_t first = 0; first < gap; first += done) {
#pragma GCC unroll 5
      for (int k = 1; k < radix; ++k) twiddles[k] = roots_[first * k];
      for (int64_t i = 0; i < done; ++i) {
#pragma GCC unroll 5
        for (int k = 0; k < radix; ++k) a[k] = x[first + i + k * gap];
        butterfly(b, a, radix, unit);
        Point* target = out + first * radix + i;
        target[0] = b[0];
#pragma GCC unroll 5
        for (int k = 1; k < radix; ++k) target[k * done] = times(b[k], twiddles[k]);
      }
    }
  }

  [[gnu::always_inline]] static void butterfly(Point* b, const Point* a, int radix,
                                               const Point* unit) {
    if (radix == 2) {
      b[0] = a[0] + a[1];
      b[1] = a[0] - a[1];
    } else if (radix == 4) {
      const Point even = a[0] + a[2], odd = a[1] + a[3], cosine = a[0] - a[2],
                  sine = turned(a[1] - a[3]);
      b[0] = even + odd;
      b[1] = cosine + sine;
      b[2] = even - odd;
      b[3] = cosine - sine;
    } else {  // Opposite frequencies share their products.
      b[0] = a[0];
#pragma GCC unroll 2
      for (int k = 1; 2 * k < radix; ++k) {
        Point cosine = a[0], sine = 0;
#pragma GCC unroll 2
        for (int j = 1, angle = k; 2 * j < radix; ++j, angle += angle + k < radix ? k : k - radix) {
          cosine += (a[j] + a[radix - j]) * unit[angle].real();
          sine += (a[j] - a[radix - j]) * unit[angle].imag();
        }
        b[0] += a[k] + a[radix - k];
        b[k] = cosine - turned(sine);
        b[radix - k] = cosine + turned(sine);
      }
    }
  }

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
      filter[k] = filter[k == 0 ? 0 : room_ - k] =
          std::conj(chirp_[k]) / static_cast<double>(room_);
    }
    const Point* spectrum = core_.run(filter.data(), spare.data());
    response_.assign(spectrum, spectrum + room_);
  }

  // The points that each of the two arrays must have room for.
  int64_t room() const { return room_; }

  Point* run(Point* x, Point* spare) const {
    if (room_ == n_) return core_.run(x, spare);
    for (int64_t k = 0; k < room_; ++k) x[k] = k < n_ ? times(x[k], chirp_[k]) : 0;
    const Point* spectrum = core_.run(x, spare);
    for (int64_t k = 0; k < room_; ++k) x[k] = std::conj(times(spectrum[k], response_[k]));
    const Point* filtered = core_.run(x, spare);
    for (int64_t k = 0; k < n_; ++k) x[k] = times(std::conj(filtered[k]), chirp_[k]);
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

// The inverse is the forward transform between two conjugations.
template <class T>
void transform_lines(const Lines& lines, bool inverse) {
  const Transform transform(lines.length);
  const double sign = inverse ? -1 : 1;
  parallel_for(lines.count(), 100 * transform.room(), [&](int64_t first, int64_t last) {
    const Buffer buffer(checked_multiply(transform.room(), 2 * sizeof(Point)));
    Point* points = buffer.data<Point>();
    for (int64_t line = first; line < last; ++line) {
      const T* x = lines.input<T>(line);
      for (int64_t k = 0; k < lines.length; ++k, x += lines.input_stride)
        points[k] = {x->real(), x->imag() * sign};
      const Point* result = transform.run(points, points + transform.room());
      T* out = lines.output<T>(line);
      for (int64_t k = 0; k < lines.length; ++k) {
        out[k * lines.output_stride] = T(result[k].real(), result[k].imag() * sign);
      }
    }
  });
}

}  // namespace

void dft(const View& x, int axis, bool inverse, const View& out) {
  const Lines lines(x, out, axis);
  x.dtype == DType::complex64 ? transform_lines<std::complex<float>>(lines, inverse)
                              : transform_lines<Point>(lines, inverse);
}

}  // namespace alnico::cpu
