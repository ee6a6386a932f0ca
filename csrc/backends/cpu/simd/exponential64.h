// Exponentials, logarithms and the functions that build on them, computed in float64.
//
// `T` is the type of the result. For float32 the polynomials are shorter, and the result is within
// about half a unit in the last place. The polynomials are minimax fits, highest power first.
#pragma once

#include "backends/cpu/simd/vector64.h"

namespace alnico::cpu {
namespace {

// Results, and the lanes in which their method holds. The others are left to the C library.
struct Attempt {
  Vec64 value;
  Mask64 holds;
};

// A number with more digits than one float64 has.
struct Sum {
  Vec64 high, low;

  ALNICO_INLINE Vec64 rounded() const { return high + low; }
};

// Exact if `large` is zero, or no smaller than `small`.
ALNICO_INLINE Sum exact_sum(Vec64 large, Vec64 small) {
  const Vec64 high = large + small;
  return {high, (large - high) + small};
}

ALNICO_INLINE Sum exact_product(Vec64 a, Vec64 b) { return {a * b, fma(a, b, -(a * b))}; }

ALNICO_INLINE Sum quotient(Sum a, Sum b) {
  const Vec64 inverse = 1.0 / b.high, high = a.high * inverse;
  return {high, fma(-high, b.low, fma(-high, b.high, a.high) + a.low) * inverse};
}

// The even and the odd powers are two chains, which halves the latency.
template <int N>
ALNICO_INLINE Vec64 polynomial(Vec64 x, const double (&factors)[N]) {
  Vec64 chains[2] = {splat64(factors[0]), splat64(factors[1])};
  ALNICO_UNROLL
  for (int i = 2; i < N; ++i) chains[i % 2] = fma(chains[i % 2], x * x, splat64(factors[i]));
  return fma(chains[N % 2], x, chains[1 - N % 2]);
}

template <class T>
constexpr bool kIsFloat64 = sizeof(T) == sizeof(double);

template <class T, int N, int M>
ALNICO_INLINE Vec64 polynomial(Vec64 x, const double (&of_float64)[N],
                               const double (&of_float32)[M]) {
  return kIsFloat64<T> ? polynomial(x, of_float64) : polynomial(x, of_float32);
}

// a / b, for a finite b that is not zero. For float32, correcting an estimate to the second order
// gives 42 bits, and is several times as quick as dividing.
template <class T>
ALNICO_INLINE Vec64 ratio(Vec64 a, Vec64 b) {
#if defined(__AVX512F__)
  if constexpr (!kIsFloat64<T>) {
    const Vec64 inverse = _mm512_maskz_rcp14_pd(kAllLanes64, b), rough = a * inverse;
    const Vec64 error = fma(-b, inverse, splat64(1));
    return fma(fma(error, error, error), rough, rough);
  }
#endif
  return a / b;
}

// The same for the square root of a finite x that is not negative.
template <class T>
ALNICO_INLINE Vec64 root(Vec64 x) {
#if defined(__AVX512F__)
  if constexpr (!kIsFloat64<T>) {
    const Vec64 inverse = _mm512_maskz_rsqrt14_pd(kAllLanes64, x + __DBL_MIN__),
                rough = x * inverse;
    const Vec64 error = fma(-rough, inverse, splat64(1));
    return fma(fma(error, 0.375, splat64(0.5)), rough * error, rough);
  }
#endif
  return sqrt(x);
}

// Adding this rounds to an integer, which appears in the low bits.
constexpr double kRounder64 = 0x1.8p52;
// ln 2 in two parts. Multiples of the first by any exponent are exact.
constexpr double kLn2High64 = 0x1.62e42fefa38p-1, kLn2Low64 = 0x1.ef35793c7673p-45;
constexpr double kLog2E64[] = {0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56};
constexpr double kLog10E64[] = {0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57};
// Up to this, an exponential and its reciprocal are normal numbers.
constexpr double kMostExponent = 708;
// Up to this, a square cannot overflow.
constexpr double kMostRoot = 0x1p500;

// (e^r - 1 - r) / r^2, for r up to ln 2 / 2 in size.
constexpr double kExp[] = {2.0922296371032958e-09,
                           2.510921263258084e-08,
                           2.755725039434321e-07,
                           2.755724370706487e-06,
                           2.480158735043971e-05,
                           0.0001984126988662746,
                           0.0013888888888872943,
                           0.00833333333332143,
                           0.041666666666666685,
                           0.16666666666666677,
                           0.5};
constexpr double kShortExp[] = {0.0001991088504, 0.00139411705, 0.008333278981,
                                0.04166635235,   0.1666666679,  0.5000000047};

// e^x = scale * (1 + excess)
struct Exponential {
  Vec64 scale;
  Sum excess;

  ALNICO_INLINE Vec64 value() const { return fma(scale, excess.rounded(), scale); }
  ALNICO_INLINE Vec64 less_one() const {
    return fma(scale, excess.low, fma(scale, excess.high, scale - 1.0));
  }
};

template <class T>
ALNICO_INLINE Exponential exponential(Sum x) {
  const Vec64 rounded = fma(x.high, kLog2E64[0], splat64(kRounder64)), n = rounded - kRounder64;
  const Sum rest = {fma(n, -kLn2High64, x.high), fma(n, -kLn2Low64, x.low)};
  const Vec64 r = rest.rounded();
  return {Vec64((Bits64(rounded) + 1023) << 52),
          {rest.high, fma(r * r, polynomial<T>(r, kExp, kShortExp), rest.low)}};
}

template <class T>
ALNICO_INLINE Attempt exp(Vec64 x) {
  return {exponential<T>({x, Vec64{}}).value(), abs(x) < kMostExponent};
}

template <class T>
ALNICO_INLINE Attempt exp2(Vec64 x) {
  const Sum power = {x * kLn2High64, fma(x, kLn2Low64, fma(x, kLn2High64, -(x * kLn2High64)))};
  return {exponential<T>(power).value(), abs(power.high) < kMostExponent};
}

template <class T>
ALNICO_INLINE Attempt expm1(Vec64 x) {
  return {x == 0.0 ? x : exponential<T>({x, Vec64{}}).less_one(), abs(x) < kMostExponent};
}

template <class T>
ALNICO_INLINE Attempt sinh(Vec64 x) {
  const Vec64 e = exponential<T>({abs(x), Vec64{}}).less_one();
  return {times_sign_of(x, (e + ratio<T>(e, e + 1.0)) * 0.5), abs(x) < kMostExponent};
}

template <class T>
ALNICO_INLINE Attempt cosh(Vec64 x) {
  const Vec64 e = exponential<T>({abs(x), Vec64{}}).value();
  return {fma(e, 0.5, ratio<T>(splat64(0.5), e)), abs(x) < kMostExponent};
}

template <class T>
ALNICO_INLINE Attempt tanh(Vec64 x) {
  constexpr double kSaturation = 20;
  const Vec64 size = abs(x) > kSaturation ? splat64(kSaturation) : abs(x);
  const Vec64 e = exponential<T>({size + size, Vec64{}}).less_one();
  return {times_sign_of(x, e / (e + 2.0)), x == x};
}

// erf(t) / t - 1 by t^2 up to 1, and log(1 - erf(t)) by t - 1 from there to 6.
constexpr double kErf[] = {
    6.850856821383974e-11,   -1.1930776749440353e-09, 1.4813013161808247e-08,
    -1.6374656772193095e-07, 1.6463474314118848e-06,  -1.4925763167034247e-05,
    0.00012055338826422136,  -0.0008548327218968857,  0.00522397762961663,
    -0.02686617064567389,    0.11283791670959031,     -0.3761263890318388,
    0.1283791670955126};
constexpr double kLogErfc[] = {
    7.05939945786484e-13,    -2.1157265505449847e-11, 2.8901638693510346e-10,
    -2.3754446704971357e-09, 1.2906614546883675e-08,  -4.625086334386017e-08,
    8.543238371639051e-08,   1.6156756714807494e-07,  -2.081159954818383e-06,
    9.627019527730101e-06,   -2.717037563986322e-05,  2.6282926198773977e-05,
    0.0002373208908744272,   -0.0019779022304516757,  0.010033825329200951,
    -0.041561098038386715,   -0.8431072563587924,     -2.6389675142347877,
    -1.8496055099332482};

template <class T>
ALNICO_INLINE Attempt erf(Vec64 x) {
  constexpr double kSaturation = 6;
  const Vec64 t = abs(x) > kSaturation ? splat64(kSaturation) : abs(x);
  const Vec64 near = fma(t, polynomial(t * t, kErf), t);
  const Vec64 far = 1.0 - exponential<T>({polynomial(t - 1.0, kLogErfc), Vec64{}}).value();
  return {times_sign_of(x, t < 1.0 ? near : far), x == x};
}

// x = mantissa * 2^exponent, with the mantissa within a factor of sqrt(2) of 1.
struct Split64 {
  Vec64 mantissa, exponent;

  ALNICO_INLINE explicit Split64(Vec64 x) {
    const Bits64 one = Bits64(splat64(1));
    const Bits64 biased = (Bits64(x) + (one - Bits64(splat64(0.70710678118654752)))) >> 52;
    mantissa = Vec64(Bits64(x) - (biased << 52) + one);
    exponent = Vec64(biased + Bits64(splat64(kRounder64))) - (kRounder64 + 1023);
  }
};

ALNICO_INLINE Mask64 is_positive_normal(Vec64 x) { return (x >= __DBL_MIN__) & (x <= __DBL_MAX__); }

// With s = (m - 1) / (m + 1), log(m) is 2 atanh(s). These fit (log(m) - 2s) / s^3 by s^2, and then
// what remains of that after its first term, over s^2.
constexpr double kLog[] = {0.147977119480064,   0.1531388115288888, 0.18183570686896228,
                           0.22222198455638184, 0.2857142874348987, 0.39999999999409874,
                           0.6666666666666735};
constexpr double kShortLog[] = {0.2358405143, 0.2853720888, 0.4000033678, 0.6666666564};
constexpr double kLogTail[] = {0.11999752485885556, 0.11673421999987418, 0.13336392624705765,
                               0.15384554709261394, 0.1818181890587053,  0.2222222221720507,
                               0.2857142857144671,  0.39999999999999974};

template <class T>
ALNICO_INLINE Sum logarithm(Vec64 x) {
  const Split64 split(x);
  const Vec64 f = split.mantissa - 1.0, s = ratio<T>(f, f + 2.0), half_square = f * f * 0.5;
  const Vec64 series = fma(s * s, polynomial<T>(s * s, kLog, kShortLog), half_square);
  const Sum leading = exact_sum(split.exponent * kLn2High64, f);
  return {leading.high, fma(split.exponent, kLn2Low64, leading.low) + fma(s, series, -half_square)};
}

template <class T>
ALNICO_INLINE Attempt log(Vec64 x) {
  return {logarithm<T>(x).rounded(), is_positive_normal(x)};
}

template <class T, const double (&kFactor)[2]>
ALNICO_INLINE Attempt scaled_log(Vec64 x) {
  const Sum natural = logarithm<T>(x);
  const Vec64 low = fma(natural.low, kFactor[0], natural.high * kFactor[1]);
  return {fma(natural.high, kFactor[0], low), is_positive_normal(x)};
}

// The quotient gives back what rounding 1 + x has lost.
template <class T>
ALNICO_INLINE Attempt log1p(Vec64 x) {
  const Vec64 sum = x + 1.0;
  const Sum rough = logarithm<T>(sum);
  const Vec64 result = rough.high + (rough.low + ratio<T>(x - (sum - 1.0), sum));
  return {x == 0.0 ? x : result, is_positive_normal(sum)};
}

template <class T>
ALNICO_INLINE Attempt asinh(Vec64 x) {
  const Vec64 size = abs(x), slant = root<T>(fma(x, x, splat64(1)));
  return {times_sign_of(x, log1p<T>(size + ratio<T>(x * x, slant + 1.0)).value), size < kMostRoot};
}

template <class T>
ALNICO_INLINE Attempt acosh(Vec64 x) {
  const Vec64 t = x - 1.0;
  return {log1p<T>(t + root<T>(fma(t, t, t + t))).value, (x >= 1.0) & (x < kMostRoot)};
}

template <class T>
ALNICO_INLINE Attempt atanh(Vec64 x) {
  const Vec64 size = abs(x), twice = size + size;
  const Vec64 excess = fma(twice, ratio<T>(size, 1.0 - size), twice);
  return {times_sign_of(x, log1p<T>(excess).value * 0.5), size < 1.0};
}

// To 64 bits, since an exponential magnifies its error up to 700 times.
ALNICO_INLINE Sum precise_logarithm(Vec64 x) {
  constexpr double kTwoThirds[] = {0x1.5555555555555p-1, 0x1.5555555555555p-55};
  const Split64 split(x);
  const Vec64 f = split.mantissa - 1.0;
  const Sum s = quotient({f, Vec64{}}, exact_sum(splat64(2), f));
  const Sum square = exact_product(s.high, s.high), cube = exact_product(square.high, s.high);
  const Sum cubic = exact_product(cube.high, splat64(kTwoThirds[0]));
  const Sum linear = exact_sum(split.exponent * kLn2High64, s.high + s.high);
  const Sum leading = exact_sum(linear.high, cubic.high);

  const Vec64 z = square.high, slope = fma(z, z, z) + 1.0;  // Of atanh, at s.
  Vec64 low = fma(fma(square.low, s.high, cube.low), kTwoThirds[0], cubic.low);
  low = fma(cube.high, kTwoThirds[1], low) + fma(s.low + s.low, slope, linear.low + leading.low);
  low = fma(cube.high * z, polynomial(z, kLogTail), fma(split.exponent, kLn2Low64, low));
  return exact_sum(leading.high, low);
}

template <class T>
ALNICO_INLINE Attempt pow(Vec64 x, Vec64 y) {
  const Mask64 is_square = y == 2.0;
  if (!any_lane(~is_square)) return {x * x, is_square};
  const Sum log = precise_logarithm(abs(x)), power = exact_product(y, log.high);
  const Vec64 magnitude = exponential<T>({power.high, fma(y, log.low, power.low)}).value();
  const Vec64 rounded = y + kRounder64, odd_sign = Vec64(Bits64(x) & Bits64(rounded) << 63);
  const Mask64 is_whole = (rounded - kRounder64 == y) & (abs(y) < 0x1p51);
  const Mask64 holds =
      is_positive_normal(abs(x)) & (abs(power.high) < kMostExponent) & ((x > 0.0) | is_whole);
  return {is_square ? x * x : times_sign_of(odd_sign, magnitude), holds | is_square};
}

template <class T>
ALNICO_INLINE Attempt hypot(Vec64 x, Vec64 y) {
  Vec64 result = sqrt(fma(x, x, y * y));
  if constexpr (kIsFloat64<T>) {  // A step of Newton's method gives back the three roundings.
    const Vec64 large = abs(x) < abs(y) ? y : x, small = abs(x) < abs(y) ? x : y;
    const Sum square = exact_product(result, result), first = exact_product(large, large);
    const Vec64 lost = fma(small, small, first.high - square.high) + (first.low - square.low);
    result += lost / (result + result);
  }
  return {result, (result > 1 / kMostRoot) & (result < kMostRoot)};
}

}  // namespace
}  // namespace alnico::cpu
