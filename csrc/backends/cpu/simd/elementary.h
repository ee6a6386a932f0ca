// More functions of vectors: rounding, and those that build on math.h or work in double precision.
#pragma once

#include "backends/cpu/simd/math.h"

namespace alnico::cpu {
namespace {

// Floats from 2^23 on are integers, so adding that rounds halves to even.
ALNICO_INLINE Vec round(Vec x) {
  const Vec size = abs(x);
  return with_sign_of(x, size < 0x1p23f ? (size + 0x1p23f) - 0x1p23f : size);
}

ALNICO_INLINE Vec floor(Vec x) {
  const Vec nearest = round(x);
  return nearest > x ? nearest - 1.0f : nearest;
}
ALNICO_INLINE Vec ceil(Vec x) { return -floor(-x); }
ALNICO_INLINE Vec trunc(Vec x) { return with_sign_of(x, floor(abs(x))); }

ALNICO_INLINE Vec expm1(Vec x) {
  const Vec series =
      polynomial(x, 1.0f / 39916800, 1.0f / 3628800, 1.0f / 362880, 1.0f / 40320, 1.0f / 5040,
                 1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f);
  return abs(x) < 1.0f ? x * series : exp(x) - 1.0f;
}

// The quotient gives back what rounding 1 + x has lost.
ALNICO_INLINE Vec log1p(Vec x) {
  const Vec sum = x + 1.0f, rough = log(sum);
  const Vec result = abs(rough) < kInfinity ? rough + (x - (sum - 1.0f)) / sum : rough;
  return x == 0.0f ? x : result;
}

// The rest is written for one lane, without branches, and the compiler vectorises it.

template <class... Rest>
ALNICO_INLINE double polynomial(double x, double sum, Rest... rest) {
  ((sum = sum * x + rest), ...);
  return sum;
}

template <class Lane>
ALNICO_INLINE Vec for_each_lane(Lane lane) {
  float results[kLanes];
#pragma GCC unroll 1
  for (int i = 0; i < kLanes; ++i) results[i] = lane(i);
  return load(results);
}

// Takes the C library's result in the lanes for which the quick method does not hold.
template <class Lane>
ALNICO_INLINE Vec unless(Bits holds, Vec results, Lane library) {
  if (!any_lane(~holds)) return results;
  return for_each_lane([&](int i) { return holds[i] ? results[i] : library(i); });
}

// With n the nearest whole number of half turns, sin(x) is (-1)^n sin(x - n pi).
template <bool kIsCosine>
ALNICO_INLINE Vec sinusoid(Vec x) {
  constexpr double kPiHigh = 0x1.921fb544p1, kPiLow = 0x1.0b4611a626331p-33;
  constexpr double kShift = kIsCosine ? 0.5 : 0, kWideRounder = 0x1.8p52;
  const Vec results = for_each_lane([&](int i) {
    const double rounded = (x[i] * (1 / (kPiHigh + kPiLow)) + kShift) + kWideRounder;
    const double turns = (rounded - kWideRounder) - kShift;
    const double r = (x[i] - turns * kPiHigh) - turns * kPiLow;
    const double sine = r * polynomial(r * r, 1.0 / 6227020800, -1.0 / 39916800, 1.0 / 362880,
                                       -1.0 / 5040, 1.0 / 120, -1.0 / 6, 1.0);
    return __builtin_bit_cast(
        double, __builtin_bit_cast(uint64_t, sine) ^ __builtin_bit_cast(uint64_t, rounded) << 63);
  });
  // Below this, the product with kPiHigh is exact.
  return unless(abs(x) < 1e6f, results,
                [&](int i) { return kIsCosine ? __builtin_cosf(x[i]) : __builtin_sinf(x[i]); });
}

ALNICO_INLINE Bits is_normal(Vec x) { return (x >= 0x1p-126f) & (x < kInfinity); }

// The base-2 logarithm of a positive normal float, to 12 digits.
ALNICO_INLINE double wide_log2(float x) {
  const auto word = __builtin_bit_cast(uint32_t, x);
  const int32_t exponent =
      static_cast<int32_t>(word - __builtin_bit_cast(uint32_t, 0.70710678f)) >> 23;
  const double m = __builtin_bit_cast(float, word - (static_cast<uint32_t>(exponent) << 23));
  const double s = (m - 1) / (m + 1);
  return exponent +
         s * 2.8853900817779268 *
             polynomial(s * s, 1.0 / 13, 1.0 / 11, 1.0 / 9, 1.0 / 7, 1.0 / 5, 1.0 / 3, 1.0);
}

ALNICO_INLINE Vec log2(Vec x) {
  const Vec results = for_each_lane([&](int i) { return wide_log2(x[i]); });
  return unless(is_normal(x), results, [&](int i) { return __builtin_log2f(x[i]); });
}

ALNICO_INLINE Vec log10(Vec x) {
  const Vec results = for_each_lane([&](int i) { return wide_log2(x[i]) * 0.30102999566398120; });
  return unless(is_normal(x), results, [&](int i) { return __builtin_log10f(x[i]); });
}

ALNICO_INLINE Vec pow(Vec x, Vec y) {
  const Bits is_square = y == 2.0f;
  if (!any_lane(~is_square)) return x * x;

  const Vec size = abs(x);
  float exponents[kLanes];
  const Vec factor = for_each_lane([&](int i) {
    const double t = y[i] * wide_log2(size[i]), n = (t + 0x1.8p52) - 0x1.8p52;
    exponents[i] = n;
    return polynomial((t - n) * 0.69314718055994531, 1.0 / 362880, 1.0 / 40320, 1.0 / 5040,
                      1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1.0, 1.0);
  });
  const Vec exponent = load(exponents);
  const Vec magnitude = factor * power_of_two(integer_in(clamp(exponent, -126, 126) + kRounder));
  const Vec results = round(y * 0.5f) == y * 0.5f ? magnitude : with_sign_of(x, magnitude);
  const Bits holds = is_normal(size) & (abs(exponent) < 126.0f) & ((x > 0.0f) | (round(y) == y));
  return is_square ? x * x
                   : unless(holds, results, [&](int i) { return __builtin_powf(x[i], y[i]); });
}

}  // namespace
}  // namespace alnico::cpu
