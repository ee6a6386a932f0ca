// One pass of a Fourier transform. Each pair of lanes holds a complex number.
#pragma once

#include "backends/cpu/simd/typed.h"
#include "backends/cpu/simd/vector64.h"

namespace alnico::cpu {
namespace {

template <class Points>
class Butterflies {
 public:
  static void run(const FftPass& pass) {
    switch (pass.radix) {
      case 2: return sweep<2>(pass);
      case 3: return sweep<3>(pass);
      case 4: return sweep<4>(pass);
      case 5: return sweep<5>(pass);
      case 8: return sweep<8>(pass);
      default: return sweep<0>(pass);
    }
  }

  static void scale(const PointScaling& shared) {
    const PointScaling p = shared;  // A copy, which the stores cannot alias.
    const Points conjugation = p.conjugates ? signs(lane_list<kWidth>()) : 1.0 - Points{};
    for (int64_t k = 0, i = 0; k < p.length; ++k) {
      const Twiddle factor(p.factors + 2 * k);
      for (; i < 2 * (k + 1) * p.transforms; i += kWidth) {
        Points x;
        __builtin_memcpy(&x, p.x + i, sizeof x);
        x = factor.times(x * conjugation);
        __builtin_memcpy(p.out + i, &x, sizeof x);
      }
    }
  }

 private:
  static constexpr int kWidth = sizeof(Points) / sizeof(double);

  template <int... I>
  ALNICO_INLINE static Points signs(LaneList<I...>) {
    return Points{(I % 2 ? -1.0 : 1.0)...};
  }

  // Times -i.
  ALNICO_INLINE static Points turned(Points x) {
    return swap_lanes<1>(x, lane_list<kWidth>()) * signs(lane_list<kWidth>());
  }

  // A complex factor in every pair of lanes.
  struct Twiddle {
    Points real, signed_imaginary;

    Twiddle() = default;
    ALNICO_INLINE explicit Twiddle(const double* parts)
        : real(parts[0] - Points{}), signed_imaginary(-parts[1] * signs(lane_list<kWidth>())) {}

    ALNICO_INLINE Points times(Points x) const {
      const Points cross = swap_lanes<1>(x, lane_list<kWidth>()) * signed_imaginary;
      if constexpr (kWidth == kLanes64) {
        return fma(x, real, cross);
      } else {
        return x * real + cross;
      }
    }
  };

  ALNICO_INLINE static void four_points(Points* b, const Points* a, int stride) {
    const Points even = a[0] + a[2 * stride], odd = a[stride] + a[3 * stride];
    const Points cosine = a[0] - a[2 * stride], sine = turned(a[stride] - a[3 * stride]);
    b[0] = even + odd;
    b[1] = cosine + sine;
    b[2] = even - odd;
    b[3] = cosine - sine;
  }

  // `unit` holds the roots of unity of the radix.
  ALNICO_INLINE static void butterfly(Points* b, const Points* a, int radix,
                                      const double (*unit)[2]) {
    if (radix == 2) {
      b[0] = a[0] + a[1];
      b[1] = a[0] - a[1];
    } else if (radix == 4) {
      four_points(b, a, 1);
    } else if (radix == 8) {
      constexpr double kHalfRoot = 0.70710678118654752;
      Points even[4], odd[4];
      four_points(even, a, 2);
      four_points(odd, a + 1, 2);
      odd[1] = (turned(odd[1]) + odd[1]) * kHalfRoot;
      odd[2] = turned(odd[2]);
      odd[3] = (turned(odd[3]) - odd[3]) * kHalfRoot;
      ALNICO_UNROLL
      for (int k = 0; k < 4; ++k) {
        b[k] = even[k] + odd[k];
        b[k + 4] = even[k] - odd[k];
      }
    } else {  // Opposite frequencies share their products.
      b[0] = a[0];
#pragma GCC unroll 2
      for (int k = 1; 2 * k < radix; ++k) {
        Points cosine = a[0], sine = {};
#pragma GCC unroll 2
        for (int j = 1, angle = k; 2 * j < radix; ++j, angle += angle + k < radix ? k : k - radix) {
          cosine += (a[j] + a[radix - j]) * unit[angle][0];
          sine += (a[j] - a[radix - j]) * unit[angle][1];
        }
        b[0] += a[k] + a[radix - k];
        b[k] = cosine - turned(sine);
        b[radix - k] = cosine + turned(sine);
      }
    }
  }

  template <int Fixed>
  [[gnu::flatten]] static void sweep(const FftPass& shared) {
    constexpr int kRoom = Fixed ? Fixed : kLargestRadix;
    const FftPass p = shared;  // A copy, which the stores cannot alias.
    const int radix = Fixed ? Fixed : p.radix;
    const int64_t run = 2 * p.transforms, gap = p.length / radix;
    const auto root = [&](int64_t k) { return p.roots + 2 * k * p.root_stride; };
    double unit[kRoom][2];
    for (int k = 0; k < radix; ++k) __builtin_memcpy(unit[k], root(k * gap), sizeof unit[k]);

    for (int64_t first = 0; first < gap; ++first) {
      Twiddle twiddles[kRoom];
#pragma GCC unroll 8
      for (int k = 1; k < radix; ++k) twiddles[k] = Twiddle(root(first * k));
      const double* const source = p.x + first * run;
      double* const target = p.out + first * radix * run;
      for (int64_t i = 0; i < run; i += kWidth) {
        Points a[kRoom], b[kRoom];
#pragma GCC unroll 8
        for (int k = 0; k < radix; ++k)
          __builtin_memcpy(&a[k], source + k * gap * run + i, sizeof(Points));
        butterfly(b, a, radix, unit);
#pragma GCC unroll 8
        for (int k = 0; k < radix; ++k) {
          const Points result = k == 0 || gap == 1 ? b[k] : twiddles[k].times(b[k]);
          __builtin_memcpy(target + k * run + i, &result, sizeof result);
        }
      }
    }
  }
};

using OnePoint = double __attribute__((vector_size(16)));

ALNICO_INLINE bool fill_vectors(int64_t transforms) { return 2 * transforms % kLanes64 == 0; }

void fft_pass(const FftPass& p) {
  fill_vectors(p.transforms) ? Butterflies<Vec64>::run(p) : Butterflies<OnePoint>::run(p);
}

void scale_points(const PointScaling& p) {
  fill_vectors(p.transforms) ? Butterflies<Vec64>::scale(p) : Butterflies<OnePoint>::scale(p);
}

}  // namespace
}  // namespace alnico::cpu
