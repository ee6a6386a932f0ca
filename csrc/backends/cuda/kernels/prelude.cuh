// Element types and their arithmetic, which is that of core/element.h and the CPU.
#pragma once

using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long long;
using float32 = float;
using float64 = double;
struct float16 {
  uint16 bits;
};
struct bfloat16 {
  uint16 bits;
};
template <class T>
struct Complex {
  T real, imag;
  Complex() = default;
  Complex(T a, T b = 0) : real(a), imag(b) {}
  friend Complex operator+(Complex a, Complex b) { return {a.real + b.real, a.imag + b.imag}; }
  friend Complex operator-(Complex a, Complex b) { return {a.real - b.real, a.imag - b.imag}; }
  friend Complex operator-(Complex a) { return {-a.real, -a.imag}; }
  friend Complex operator*(Complex a, Complex b) {
    return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
  }
  // Smith's method, which keeps the products in range.
  friend Complex operator/(Complex a, Complex b) {
    if (b == 0) return {a.real / fabs(b.real), a.imag / fabs(b.real)};
    if (fabs(b.real) < fabs(b.imag)) a = {a.imag, -a.real}, b = {b.imag, -b.real};
    const T ratio = b.imag / b.real, size = b.real + b.imag * ratio;
    return {(a.real + a.imag * ratio) / size, (a.imag - a.real * ratio) / size};
  }
  friend bool operator==(Complex a, Complex b) { return a.real == b.real && a.imag == b.imag; }
  friend bool operator!=(Complex a, Complex b) { return !(a == b); }
};
using complex64 = Complex<float>;
using complex128 = Complex<double>;

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;
template <bool kCondition, class A, class B>
struct Choice {
  using Type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool kCondition, class A, class B>
using Either = typename Choice<kCondition, A, B>::Type;
template <class T>
constexpr bool is_null = is_same<T, decltype(nullptr)>;
template <class T>
constexpr bool is_half = is_same<T, float16> || is_same<T, bfloat16>;
template <class T>
constexpr bool is_float = is_same<T, float> || is_same<T, double>;
template <class T>
constexpr bool is_complex = is_same<T, complex64> || is_same<T, complex128>;
template <class T>
constexpr bool is_signed = T(-1) < T(0);
#define INFINITY __int_as_float(0x7f800000)

// The type in which an element is computed.
template <class T>
T wide(T x) {
  return x;
}
inline float wide(float16 x) {
  float y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x.bits));
  return y;
}
inline float wide(bfloat16 x) { return __uint_as_float(uint32(x.bits) << 16); }

// These round as they would by way of float32.
inline float16 half_add(float16 a, float16 b) {
  asm("add.rn.f16 %0, %0, %1;" : "+h"(a.bits) : "h"(b.bits));
  return a;
}
inline float16 half_sub(float16 a, float16 b) {
  asm("sub.rn.f16 %0, %0, %1;" : "+h"(a.bits) : "h"(b.bits));
  return a;
}
inline float16 half_mul(float16 a, float16 b) {
  asm("mul.rn.f16 %0, %0, %1;" : "+h"(a.bits) : "h"(b.bits));
  return a;
}

constexpr float kLog2E = 1.44269504f;

// Right to about two bits in the last place, and 0 in place of a subnormal.
inline float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
inline float fast_exp(float x) { return fast_exp2(x * kLog2E); }

// The normal distribution function, for half types, in half the instructions of `erf`. It is a
// minimax fit to log2 of the lower tail: right to 7e-5 of that down to -5.5, and to 6e-4 down to
// -10.
inline float rough_normal_cdf(float x) {
  constexpr float kTerms[] = {-9.6815491e-07f, 4.0534921e-05f, -0.00073021208f, 0.0075700403f,
                              -0.051736451f,   -0.46089917f,   -1.1503494f,     -1};
  float exponent = kTerms[0];
#pragma unroll
  for (int i = 1; i < 8; ++i) exponent = fmaf(exponent, fabsf(x), kTerms[i]);
  const float tail = fast_exp2(exponent);
  return x < 0 ? tail : 1 - tail;
}

// Integer arithmetic is unsigned, so that it wraps.
template <class T>
auto wrapping(T x) {
  if constexpr (is_float<T> || is_complex<T>)
    return x;
  else if constexpr (sizeof(T) <= 4)
    return uint32(x);
  else
    return uint64(x);
}

template <class T>
T highest() {
  if constexpr (is_float<T>)
    return INFINITY;
  else
    return T(~0ull >> (64 - 8 * sizeof(T) + is_signed<T>));
}
template <class T>
T lowest() {
  return is_signed<T> ? T(-highest<T>() - 1) : T(0);
}

// Floats saturate in integer types, and NaN becomes 0.
template <class To, class From>
To convert(From x) {
  if constexpr (is_same<To, From>)
    return x;
  else if constexpr (is_half<From>)
    return convert<To>(wide(x));
  else if constexpr (is_complex<From> && is_complex<To>)
    return To(x.real, x.imag);
  else if constexpr (is_complex<From>)
    return x != 0;
  else if constexpr (is_complex<To>)
    return To(x);
  else if constexpr (is_half<To> && !is_same<From, float>) {  // Rounding to odd first rounds once.
    const float cut = __double2float_rz(double(x));
    return convert<To>(cut == double(x) ? cut : __uint_as_float(__float_as_uint(cut) | 1));
  } else if constexpr (is_half<To>) {
    To y;
    if constexpr (is_same<To, float16>)
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y.bits) : "f"(x));
    else
      asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y.bits) : "f"(x));
    return y;
  } else if constexpr (is_float<From> && !is_float<To> && !is_same<To, bool>) {
    return x >= From(highest<To>())  ? highest<To>()
           : x <= From(lowest<To>()) ? lowest<To>()
           : x == x                  ? To(x)
                                     : To(0);
  } else
    return To(x);
}

template <class T>
T from_bits(int64 word) {
  T x;
  memcpy(&x, &word, sizeof x);
  return x;
}

template <class To, class From>
To bit_cast(const From& from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Adjacent elements that move as one.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T at[N];
};
template <int N, class T>
Pack<T, N> load(const T* p) {
  if constexpr (N == 1)
    return {{*p}};
  else
    return *reinterpret_cast<const Pack<T, N>*>(p);
}
template <int N, class T>
void store(T* p, const Pack<T, N>& x) {
  if constexpr (N == 1)
    *p = x.at[0];
  else
    *reinterpret_cast<Pack<T, N>*>(p) = x;
}

// These keep a NaN on either side.
template <class T>
T larger(T a, T b) {
  return a < b || b != b ? b : a;
}
template <class T>
T smaller(T a, T b) {
  return b < a || b != b ? b : a;
}

// Python's divmod. Where Python raises, this gives what NumPy does.
template <class T>
struct Division {
  T quotient, rest;
};
template <class T>
Division<T> divide_down(T a, T b) {
  if constexpr (is_float<T>) {
    T rest = fmod(a, b);
    const bool is_plain = b != 0 && isfinite(a) && isfinite(b);
    T quotient = is_plain ? round((a - rest) / b) : floor(a / b);
    if (rest != 0 && (rest < 0) != (b < 0)) rest += b, quotient -= is_plain;
    return {quotient == 0 ? copysign(T(0), a / b) : quotient, rest == 0 ? copysign(T(0), b) : rest};
  } else {
    if (b == 0) return {0, 0};
    if (is_signed<T> && b == T(-1)) return {T(0 - wrapping(a)), 0};
    const T quotient = a / b, rest = a % b;
    if (rest == 0 || (rest > 0) == (b > 0)) return {quotient, rest};
    return {T(quotient - 1), T(rest + b)};
  }
}

template <class T>
T power(T base, T exponent) {
  if constexpr (is_float<T> || is_complex<T>)
    return pow(base, exponent);
  else {
    if (exponent < 0) return base == 1 || base == T(-1) ? (exponent % 2 ? base : 1) : 0;
    auto result = wrapping(T(1)), square = wrapping(base);
    for (; exponent > 0; exponent /= 2, square *= square) result *= exponent % 2 ? square : 1;
    return T(result);
  }
}

// Stepping in float32 would round back to where it began.
template <class T>
T next_half(T from, T toward) {
  const float a = wide(from), b = wide(toward);
  if (a == b) return toward;
  if (a != a || b != b) return convert<T>(a + b);
  if (a == 0) return {uint16((b < 0) << 15 | 1)};
  const bool grows = (a < b) == (a > 0);
  return {uint16(from.bits + (grows ? 1 : -1))};
}
