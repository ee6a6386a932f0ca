// The circular functions and their inverses, in the manner of exponential64.h.
#pragma once

#include "backends/cpu/simd/exponential64.h"

namespace alnico::cpu {
namespace {

constexpr double kHalfPi[] = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110};

// (sin(r) - r) / r^3 and (cos(r) - 1 + r^2 / 2) / r^4 by r^2, for r up to pi / 4.
constexpr double kSine[] = {1.589681419826324e-10,   -2.50507588047365e-08, 2.7557313699352145e-06,
                            -0.00019841269829841128, 0.008333333333322477,  -0.16666666666666632};
constexpr double kShortSine[] = {2.718259252e-06, -0.0001983932907, 0.008333329367, -0.1666666664};
constexpr double kCosine[] = {-1.1359904195077115e-11, 2.087572883681635e-09,
                              -2.755731439878491e-07,  2.4801587289667224e-05,
                              -0.0013888888888874472,  0.0416666666666666};
constexpr double kShortCosine[] = {-2.720963756e-07, 2.479951236e-05, -0.001388888372,
                                   0.04166666662};

// x as whole quarter turns, and the sine and cosine of the angle that is left.
template <class T>
struct Circle {
  Bits64 quarters;
  Sum sine, cosine;
  Mask64 holds;

  ALNICO_INLINE explicit Circle(Vec64 x) {
    constexpr double kMostAngle = 0x1p30;  // Beyond it, three parts of pi are too few.
    const Vec64 rounded = fma(x, 1 / kHalfPi[0], splat64(kRounder64)), n = rounded - kRounder64;
    // The first difference is exact, and has no digits below those of the second term.
    const Sum second = exact_product(n, splat64(-kHalfPi[1]));
    const Sum angle = exact_sum(fma(n, -kHalfPi[0], x), second.high);
    const Vec64 r = angle.high, z = r * r;
    const Vec64 odd = polynomial<T>(z, kSine, kShortSine);
    const Vec64 even = polynomial<T>(z, kCosine, kShortCosine);
    const Vec64 parabola = fma(z, -0.5, splat64(1));
    if constexpr (kIsFloat64<T>) {
      const Vec64 lost = fma(n, -kHalfPi[2], angle.low + second.low);
      const Vec64 parabola_error = fma(r * -0.5, r, 1.0 - parabola);
      sine = {r, fma(r * z, odd, lost * parabola)};
      cosine = {parabola, fma(z * z, even, fma(-r, lost, parabola_error))};
    } else {
      sine = {r, r * z * odd};
      cosine = {parabola, z * z * even};
    }
    quarters = Bits64(rounded);
    holds = abs(x) < kMostAngle;
  }

  // The sine of x plus that many quarter turns.
  ALNICO_INLINE Vec64 sine_after(int more) const {
    const Bits64 turned = quarters + more;
    const Vec64 size = (turned & 1) == 0 ? sine.rounded() : cosine.rounded();
    return times_sign_of(Vec64(turned << 62), size);
  }
};

template <class T>
ALNICO_INLINE Attempt sin(Vec64 x) {
  const Circle<T> circle(x);
  return {x == 0.0 ? x : circle.sine_after(0), circle.holds};
}

template <class T>
ALNICO_INLINE Attempt cos(Vec64 x) {
  const Circle<T> circle(x);
  return {circle.sine_after(1), circle.holds};
}

template <class T>
ALNICO_INLINE Attempt tan(Vec64 x) {
  const Circle<T> circle(x);
  const Sum sine = exact_sum(circle.sine.high, circle.sine.low);
  const Sum cosine = exact_sum(circle.cosine.high, circle.cosine.low);
  const auto is_even = (circle.quarters & 1) == 0;
  const auto either = [&](Sum even, Sum odd) {
    return Sum{is_even ? even.high : odd.high, is_even ? even.low : odd.low};
  };
  const Sum above = either(sine, cosine), below = either(cosine, sine);
  const Vec64 slope =
      kIsFloat64<T> ? quotient(above, below).rounded() : ratio<T>(above.high, below.high);
  return {x == 0.0 ? x : times_sign_of(Vec64(circle.quarters << 63), slope), circle.holds};
}

// quarters * pi / 2 + angle, in which the first term is exact and the larger.
ALNICO_INLINE Vec64 after_quarters(Vec64 quarters, Sum angle) {
  const Sum leading = exact_sum(quarters * kHalfPi[0], angle.high);
  return leading.high + (fma(quarters, kHalfPi[1], angle.low) + leading.low);
}

ALNICO_INLINE Sum times_sign_of(Vec64 sign, Sum x) {
  return {times_sign_of(sign, x.high), times_sign_of(sign, x.low)};
}

// (atan(t) - t) / t^3 and (asin(t) - t) / t^3 by t^2, for t up to 1 / 2.
constexpr double kArctangent[] = {-0.008383081330985675, 0.02368329417905828,  -0.03713913232979595,
                                  0.045903086516146226,  -0.05230248600443717, 0.05877851118887417,
                                  -0.06666229224795431,  0.07692277980564326,  -0.09090907723233806,
                                  0.1111111107061734,    -0.14285714285008264, 0.19999999999993837,
                                  -0.33333333333333315};
constexpr double kShortArctangent[] = {-0.02996684755, 0.06459041042, -0.08856960898, 0.1108585055,
                                       -0.1428423035,  0.1999995829,  -0.3333333293};
constexpr double kArcsine[] = {0.031952765364854654, -0.016284920247513903, 0.019568015265071254,
                               0.006513020822760717, 0.01217277693145054,   0.013884674644228759,
                               0.017359763511984632, 0.02237175401074095,   0.030381959312159704,
                               0.04464285682389249,  0.07500000000342665,   0.16666666666665383};
constexpr double kShortArcsine[] = {0.03756131912, 0.01440528597, 0.03181694543,
                                    0.04451579063, 0.07500510645, 0.1666665987};

template <class T>
ALNICO_INLINE Attempt atan2(Vec64 y, Vec64 x) {
  const Mask64 is_steep = abs(y) > abs(x);
  const Vec64 small = is_steep ? abs(x) : abs(y), large = is_steep ? abs(y) : abs(x);
  // Near the diagonal, the angle is measured from there.
  const Mask64 is_diagonal = small + small > large;
  const Vec64 t =
      ratio<T>(is_diagonal ? small - large : small, is_diagonal ? small + large : large);
  const Sum rest = {t, t * t * t * polynomial<T>(t * t, kArctangent, kShortArctangent)};

  const Vec64 base = is_diagonal ? splat64(0.5) : Vec64{};
  const Vec64 in_quadrant = is_steep ? 1.0 - base : base;
  const Mask64 is_left = Mask64(x) < 0;
  const Vec64 angle = after_quarters(is_left ? 2.0 - in_quadrant : in_quadrant,
                                     times_sign_of(Vec64(is_steep ^ is_left), rest));
  return {times_sign_of(y, angle), (large > 0.0) & (large < __DBL_MAX__ / 2) & (small == small)};
}

template <class T>
ALNICO_INLINE Attempt atan(Vec64 x) {
  return atan2<T>(x, splat64(1));
}

// asin(|x|) up to 1 / 2, and beyond that acos(|x|), which is twice the arcsine of a half angle.
template <class T>
ALNICO_INLINE Sum smaller_arc(Vec64 x, Mask64 is_near_zero) {
  const Vec64 z = is_near_zero ? x * x : fma(abs(x), -0.5, splat64(0.5));
  const Vec64 t = is_near_zero ? abs(x) : root<T>(z * 4.0);
  return {t, t * z * polynomial<T>(z, kArcsine, kShortArcsine)};
}

template <class T>
ALNICO_INLINE Attempt asin(Vec64 x) {
  const Mask64 is_near_zero = abs(x) <= 0.5;
  const Sum arc = times_sign_of(Vec64(~is_near_zero), smaller_arc<T>(x, is_near_zero));
  return {times_sign_of(x, after_quarters(is_near_zero ? Vec64{} : splat64(1), arc)),
          abs(x) <= 1.0};
}

template <class T>
ALNICO_INLINE Attempt acos(Vec64 x) {
  const Mask64 is_near_zero = abs(x) <= 0.5;
  const Vec64 quarters = is_near_zero ? splat64(1) : x < 0.0 ? splat64(2) : Vec64{};
  const Sum arc = times_sign_of(is_near_zero ? -x : x, smaller_arc<T>(x, is_near_zero));
  return {after_quarters(quarters, arc), abs(x) <= 1.0};
}

}  // namespace
}  // namespace alnico::cpu
