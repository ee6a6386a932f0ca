// The elementary functions of complex numbers. They work in double precision, and have the branch
// cuts and special values of the Array API. The inverse functions use Kahan's formulas.
#pragma once

#include "prelude.cuh"

namespace parts {
using Z = complex128;
constexpr double kLn2 = 0.69314718055994531, kHalfPi = 1.5707963267948966, kHuge = 1e150;
inline double nan() { return INFINITY - INFINITY; }
inline bool is_huge(double x, double y) { return fabs(x) > kHuge || fabs(y) > kHuge; }
inline Z swapped(Z z) { return {z.imag, z.real}; }
// e^x times a small factor, which may be finite where e^x is not.
inline double grown(double x, double factor) {
  return x > 700 ? ::exp(x / 2) * factor * ::exp(x / 2) : ::exp(x) * factor;
}
inline double times_sinh(double x, double factor) {
  return fabs(x) > 700 ? grown(fabs(x), copysign(0.5, x) * factor) : ::sinh(x) * factor;
}
inline double times_cosh(double x, double factor) {
  return fabs(x) > 700 ? grown(fabs(x), factor / 2) : ::cosh(x) * factor;
}

inline Z sqrt(double x, double y) {
  if (isinf(y)) return {INFINITY, y};
  if (x == 0 && y == 0) return {0, y};
  const double root = is_huge(x, y) ? 2 * ::sqrt(fabs(x) / 8 + hypot(x / 8, y / 8))
                                    : ::sqrt(2 * (fabs(x) + hypot(x, y))) / 2;
  const double other = y / (2 * root);
  return x >= 0 ? Z(root, other) : Z(fabs(other), copysign(root, y));
}
inline Z exp(double x, double y) {
  if (y == 0) return {::exp(x), y};
  if (isinf(x) && !isfinite(y)) return x < 0 ? Z(0, y < 0 ? -0.0 : 0.0) : Z(x, nan());
  return {grown(x, ::cos(y)), grown(x, ::sin(y))};
}
inline Z expm1(double x, double y) {
  if ((x == 0 && y == 0) || !(fabs(x) < 1)) return exp(x, y) - 1;
  const double half_sine = ::sin(y / 2);
  return {::expm1(x) * ::cos(y) - 2 * half_sine * half_sine, ::exp(x) * ::sin(y)};
}
inline Z log(double x, double y) {
  const double most = fmax(fabs(x), fabs(y)), least = fmin(fabs(x), fabs(y)), size = hypot(x, y);
  return {is_huge(x, y)          ? ::log(hypot(x / 2, y / 2)) + kLn2
          : fabs(size - 1) < 0.3 ? ::log1p((most - 1) * (most + 1) + least * least) / 2
                                 : ::log(size),
          atan2(y, x)};
}
inline Z log1p(double x, double y) {
  if (!(hypot(x, y) < 0.5)) return log(1 + x, y);
  return {::log1p(x * (2 + x) + y * y) / 2, atan2(y, 1 + x)};
}
inline Z divided(Z z, double by) { return {z.real / by, z.imag / by}; }
inline Z log2(double x, double y) { return divided(log(x, y), kLn2); }
inline Z log10(double x, double y) { return divided(log(x, y), 2.3025850929940457); }

inline Z sinh(double x, double y) {
  if (y == 0) return {::sinh(x), y};
  if ((x == 0 || isinf(x)) && !isfinite(y)) return {x, nan()};
  return {times_sinh(x, ::cos(y)), times_cosh(x, ::sin(y))};
}
inline Z cosh(double x, double y) {
  if (y == 0) return {::cosh(x), copysign(0.0, x) * y};
  if ((x == 0 || isinf(x)) && !isfinite(y)) return x == 0 ? Z(nan(), 0) : Z(INFINITY, nan());
  return {times_cosh(x, ::cos(y)), times_sinh(x, ::sin(y))};
}
inline Z tanh(double x, double y) {
  if (isinf(x)) return {copysign(1.0, x), copysign(0.0, y)};
  if (x == 0 || y == 0) return {::tanh(x), ::tan(y)};
  if (fabs(x) > 20 && isfinite(y))
    return {copysign(1.0, x), 4 * ::sin(y) * ::cos(y) * ::exp(-2 * fabs(x))};
  const double t = ::tan(y), b = 1 + t * t, s = ::sinh(x);
  return divided({b * ::sqrt(1 + s * s) * s, t}, 1 + b * s * s);
}
inline Z sin(double x, double y) { return swapped(sinh(y, x)); }
inline Z cos(double x, double y) { return cosh(-y, x); }
inline Z tan(double x, double y) { return swapped(tanh(y, x)); }

inline Z asin(double x, double y) {
  if (x == 0) return {x, ::asinh(y)};
  if (is_huge(x, y)) return {atan2(x, fabs(y)), copysign(log(x, y).real + kLn2, y)};
  if (x != x && y == 0) return {x, x};
  const Z a = sqrt(1 - x, -y), b = sqrt(1 + x, y);
  return {atan2(x, a.real * b.real - a.imag * b.imag), ::asinh(a.real * b.imag - a.imag * b.real)};
}
inline Z acos(double x, double y) {
  const double imag = -asin(x, y).imag;
  if (x == 0) return {kHalfPi, imag};
  if (is_huge(x, y)) return {atan2(fabs(y), x), imag};
  return {2 * atan2(sqrt(1 - x, y).real, sqrt(1 + x, y).real), imag};
}
inline Z atanh(double x, double y) {
  if (x == 0) return {x, ::atan(y)};
  if (is_huge(x, y)) {
    const double size = hypot(x, y);
    if (size != size) return {size, size};
    return {isinf(size) ? copysign(0.0, x) : x / size / size, y != y ? y : copysign(kHalfPi, y)};
  }
  const double gap = 1 - fabs(x);
  const double real = gap == 0 && fabs(y) < 1 / kHuge
                          ? (kLn2 - ::log(fabs(y))) / 2
                          : ::log1p(4 * fabs(x) / (gap * gap + y * y)) / 4;
  return {copysign(real, x), atan2(2 * y, gap * (1 + fabs(x)) - y * y) / 2};
}
inline Z asinh(double x, double y) { return swapped(asin(y, x)); }
inline Z atan(double x, double y) { return swapped(atanh(y, x)); }
inline Z acosh(double x, double y) {
  const Z z = acos(x, y);
  return {fabs(z.imag), copysign(z.real, y)};
}
}  // namespace parts

#define ELEMENTARY(name)                                     \
  template <class T>                                         \
  Complex<T> name(Complex<T> z) {                            \
    return convert<Complex<T>>(parts::name(z.real, z.imag)); \
  }
ELEMENTARY(sqrt)
ELEMENTARY(exp)
ELEMENTARY(expm1)
ELEMENTARY(log)
ELEMENTARY(log1p)
ELEMENTARY(log2)
ELEMENTARY(log10)
ELEMENTARY(sin)
ELEMENTARY(cos)
ELEMENTARY(tan)
ELEMENTARY(sinh)
ELEMENTARY(cosh)
ELEMENTARY(tanh)
ELEMENTARY(asin)
ELEMENTARY(acos)
ELEMENTARY(atan)
ELEMENTARY(asinh)
ELEMENTARY(acosh)
ELEMENTARY(atanh)

template <class T>
Complex<T> pow(Complex<T> base, Complex<T> exponent) {
  if (exponent == 0) return 1;
  if (base == 0 && exponent.real > 0) return 0;
  return convert<Complex<T>>(exp(convert<complex128>(exponent) * log(convert<complex128>(base))));
}
