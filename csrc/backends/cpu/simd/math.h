// Elementary functions of vectors, within a few units in the last place. The polynomials are
// minimax fits on the intervals named, with the highest power first.
#pragma once

#include "backends/cpu/simd/vector.h"

namespace alnico::cpu {
namespace {

// Adding this to a float below 2^22 rounds it to an integer, which appears in the low bits.
constexpr float kRounder = 0x1.8p23f;
// ln 2 in two parts. Small multiples of the first are exact.
constexpr float kLn2High = 0x1.62ep-1f, kLn2Low = 0x1.0bfbe8p-15f;
constexpr float kLog2E = 1.44269504f;

template <class... Rest>
ALNICO_INLINE Vec polynomial(Vec x, float highest, Rest... rest) {
  Vec sum = splat(highest);
  ((sum = fma(sum, x, splat(rest))), ...);
  return sum;
}

ALNICO_INLINE Vec power_of_two(Bits exponent) { return from_bits((exponent + 127) << 23); }
ALNICO_INLINE Bits integer_in(Vec rounded) { return bits(rounded) - bits(splat(kRounder)); }

// factor * 2^n, for n = rounded - kRounder, down to subnormal numbers and up to infinity.
ALNICO_INLINE Vec times_power_of_two(Vec factor, Vec rounded) {
#if defined(__AVX512F__)
  return _mm512_maskz_scalef_ps(0xffff, factor, rounded - kRounder);
#else
  const Bits n = integer_in(rounded);
  return factor * power_of_two(n >> 1) * power_of_two(n - (n >> 1));
#endif
}

// e^x / 2^n, for the nearest n, which is rounded - kRounder.
ALNICO_INLINE Vec exp_factor(Vec x, Vec rounded) {
  const Vec n = rounded - kRounder, r = fma(n, -kLn2Low, fma(n, -kLn2High, x));
  return polynomial(r, 1.3814467e-3f, 8.368781e-3f, 4.1668393e-2f, 1.666652e-1f, 4.9999994e-1f,
                    1.0f, 1.0f);
}

ALNICO_INLINE Vec exp(Vec x) {
  // Results that round to zero are not computed: an underflow costs x86 over a hundred cycles.
  const Bits vanishes = x < -104.0f;
  x = vanishes ? Vec{} : at_most(x, splat(89));
  const Vec rounded = fma(x, kLog2E, splat(kRounder));
  return vanishes ? Vec{} : times_power_of_two(exp_factor(x, rounded), rounded);
}

// For |x| < 126.
ALNICO_INLINE Vec exp2_in_range(Vec x) {
  const Vec rounded = x + kRounder, r = x - (rounded - kRounder);
  const Vec factor =
      polynomial(r, 1.3264727e-3f, 9.671513e-3f, 5.5507336e-2f, 2.4022242e-1f, 6.93147e-1f, 1.0f);
  return kLanes == 16 ? times_power_of_two(factor, rounded)
                      : factor * power_of_two(integer_in(rounded));
}

// For x <= 0. Gives 0 below e^-80, so that what it scales stays clear of subnormal numbers.
ALNICO_INLINE Vec exp_flushed(Vec x) {
  return x < -80.0f ? Vec{} : exp2_in_range(at_least(x, splat(-80)) * kLog2E);
}

ALNICO_INLINE Vec log(Vec x) {
  // x = m * 2^e with m within a factor of sqrt(2) of 1, and log(m) = 2 atanh((m - 1) / (m + 1)).
  const Bits subnormal = x < 0x1p-126f;
  const Bits word = bits(abs(subnormal ? x * 0x1p24f : x));
  const Bits exponent = (word - bits(splat(0.70710678f))) >> 23;
  const Vec f = from_bits(word - exponent * (1 << 23)) - 1.0f;
  const Vec e = __builtin_convertvector(exponent - (subnormal & 24), Vec);
  const Vec s = f / (f + 2.0f), z = s * s;
  const Vec series = z * polynomial(z, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3);
  const Vec result = fma(e, kLn2High, fma(e, kLn2Low, fma(s, series - f, f)));
  const Vec special = x == 0.0f ? splat(-kInfinity) : x < 0.0f ? splat(__builtin_nanf("")) : x;
  return ((x > 0.0f) & (x < kInfinity)) ? result : special;
}

ALNICO_INLINE Vec tanh(Vec x) {
  const Vec t = at_most(abs(x), splat(10)), z = t * t;
  const Vec near = fma(
      t * z,
      polynomial(z, -5.717045e-3f, 2.0650588e-2f, -5.3743497e-2f, 1.3331491e-1f, -3.3333284e-1f),
      t);
  const Vec far = 1.0f - 2.0f / (exp2_in_range(t * (2 * kLog2E)) + 1.0f);
  return with_sign_of(x, t < 0.625f ? near : far);
}

ALNICO_INLINE Vec erf(Vec x) {
  const Vec t = at_most(abs(x), splat(4));
  const Vec near = t * polynomial(t * t, 7.889123e-5f, -8.020842e-4f, 5.1895357e-3f, -2.6854444e-2f,
                                  1.12836e-1f, -3.7612626e-1f, 1.1283791f);
  // log2(1 - erf(t)) on [1, 4].
  const Vec tail = polynomial(t, 1.8521538e-4f, -3.383523e-3f, 2.7865428e-2f, -1.4086284e-1f,
                              -9.2999685e-1f, -1.6202902f, -1.9340108e-3f);
  return with_sign_of(x, t < 1.0f ? near : 1.0f - exp2_in_range(tail));
}

// 1 + e^-x. Beside the 1 a small exponential vanishes, so no power of two is subnormal.
ALNICO_INLINE Vec sigmoid_divisor(Vec x) {
  const Vec t = clamp(-x, -30, 89), rounded = fma(t, kLog2E, splat(kRounder));
  return fma(exp_factor(t, rounded), power_of_two(integer_in(rounded)), splat(1));
}

ALNICO_INLINE Vec sigmoid(Vec x) { return 1.0f / sigmoid_divisor(x); }
ALNICO_INLINE Vec silu(Vec x) { return x / sigmoid_divisor(x); }
ALNICO_INLINE Vec hardswish(Vec x) { return x * clamp(x * (1.0f / 6) + 0.5f, 0, 1); }

ALNICO_INLINE Vec normal_cdf(Vec x) {
  // log2 of the normal distribution's tail beyond t, on [0, 6].
  const Vec t = at_most(abs(x), splat(6));
  const Vec exponent = polynomial(t, -9.342902e-7f, 1.615345e-5f, -7.5447635e-5f, -4.000479e-4f,
                                  7.3928414e-3f, -5.2706774e-2f, -4.591476e-1f, -1.1511108f, -1.0f);
  const Vec tail = t < 6.0f ? exp2_in_range(exponent) : Vec{};
  return x > 0.0f ? 1.0f - tail : tail;
}

ALNICO_INLINE Vec gelu(Vec x) { return x * normal_cdf(x); }
ALNICO_INLINE Vec gelu_slope(Vec x) {
  return fma(x * 0.39894228f, exp_flushed(x * x * -0.5f), normal_cdf(x));
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
constexpr float kGeluLinear = 2 * 0.79788456f, kGeluCubic = kGeluLinear * 0.044715f;
ALNICO_INLINE Vec gelu_gate(Vec x) {
  return sigmoid(x * polynomial(x * x, kGeluCubic, kGeluLinear));
}

ALNICO_INLINE Vec gelu_tanh(Vec x) { return x * gelu_gate(x); }
ALNICO_INLINE Vec gelu_tanh_slope(Vec x) {
  const Vec gate = gelu_gate(x);
  return fma(gate * (1.0f - gate) * x, polynomial(x * x, 3 * kGeluCubic, kGeluLinear), gate);
}

}  // namespace
}  // namespace alnico::cpu
