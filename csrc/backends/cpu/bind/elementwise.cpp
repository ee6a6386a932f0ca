#include "ops/elementwise.h"

#include <cmath>
#include <cstring>

#include "backends/cpu/bind/tiles.h"
#include "ops/activation.h"

namespace alnico::cpu {
namespace {

// Python's divmod. Where Python raises, this gives what NumPy does.
template <class T>
std::pair<T, T> divide_down(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) return {0, 0};
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return {static_cast<T>(0 - wrapping(a)), 0};
    const T quotient = a / b, rest = a % b;
    if (rest == 0 || (rest > 0) == (b > 0)) return {quotient, rest};
    return {quotient - 1, rest + b};
  } else {
    T rest = std::fmod(a, b);
    // The Array API departs from Python here: with an infinity it is the floor of the quotient.
    const bool is_plain = b != 0 && std::isfinite(a) && std::isfinite(b);
    T quotient = is_plain ? std::round((a - rest) / b) : std::floor(a / b);
    if (rest != 0 && (rest < 0) != (b < 0)) {
      rest += b;
      quotient -= is_plain;
    }
    return {quotient == 0 ? std::copysign(T{0}, a / b) : quotient,
            rest == 0 ? std::copysign(T{0}, b) : rest};
  }
}

template <class T>
T power(T base, T exponent) {
  if constexpr (std::is_integral_v<T>) {
    // A negative power truncates to 0, unless the base is 1 or -1.
    if (std::cmp_less(+exponent, 0))
      return base == 1 || base == static_cast<T>(-1) ? (exponent % 2 ? base : 1) : 0;
    auto result = wrapping(T{1}), square = wrapping(base);
    for (; exponent > 0; exponent /= 2, square *= square) {
      if (exponent % 2) result *= square;
    }
    return static_cast<T>(result);
  } else {
    return std::pow(base, exponent);
  }
}

// Applies a rounding function to floats and to both parts of complex numbers.
template <class T, class F>
T rounded(T x, F round) {
  if constexpr (std::is_integral_v<T>) {
    return x;
  } else if constexpr (Complex<T>) {
    return {round(x.real()), round(x.imag())};
  } else {
    return round(x);
  }
}

template <class T>
auto magnitude(T x) {
  if constexpr (std::is_unsigned_v<T>) {
    return x;
  } else if constexpr (std::is_integral_v<T>) {
    return x < 0 ? static_cast<T>(0 - wrapping(x)) : x;
  } else {
    return std::abs(x);
  }
}

template <class T>
T hyperbolic_tangent(T x) {
  T result = std::tanh(x);
  // At infinity the Array API gives the zero the sign of the imaginary part, and C that of its
  // sine.
  if constexpr (Complex<T>) {
    if (std::isinf(x.real())) result.imag(std::copysign(0, x.imag()));
  }
  return result;
}

template <class T>
T inverted(T x) {
  if constexpr (std::is_same_v<T, bool>) {
    return !x;
  } else {
    return static_cast<T>(~x);
  }
}

template <class Word>
void where_tile(void* out, const void* const* in, int64_t count) {
  const auto* condition = static_cast<const uint8_t*>(in[0]);
  for (int64_t i = 0; i < count; ++i) {
    Word a, b;
    std::memcpy(&a, static_cast<const Word*>(in[1]) + i, sizeof a);
    std::memcpy(&b, static_cast<const Word*>(in[2]) + i, sizeof b);
    const Word chosen = condition[i] ? a : b;
    std::memcpy(static_cast<Word*>(out) + i, &chosen, sizeof chosen);
  }
}

TileFunction find_where(DType dtype, const Attrs&) {
  switch (size_of(dtype)) {
    case 1: return where_tile<uint8_t>;
    case 2: return where_tile<uint16_t>;
    case 4: return where_tile<uint32_t>;
    case 8: return where_tile<uint64_t>;
    default: return where_tile<std::array<uint64_t, 2>>;
  }
}

TileFunction find_sigmoid(DType dtype, const Attrs&) {
  return dtype == DType::float32 ? simd().sigmoid : nullptr;
}

template <TileFunction Simd::* exact, TileFunction Simd::* approximate>
TileFunction find_gelu(DType dtype, const Attrs& attrs) {
  if (dtype != DType::float32) return nullptr;
  return attrs["approximate"].as<ops::GeluForm>() == ops::GeluForm::tanh ? simd().*approximate
                                                                         : simd().*exact;
}

const Registration elementwise_operations = {
    {ops::add, elementwise<kAnyKind, &Simd::add>(scalar::add)},
    {ops::subtract, elementwise<kNumeric, &Simd::subtract>([]<class T>(T a, T b) {
       return static_cast<T>(wrapping(a) - wrapping(b));
     })},
    {ops::multiply, elementwise<kAnyKind, &Simd::multiply>(scalar::multiply)},
    {ops::divide, elementwise<kInexact, &Simd::divide>([](auto a, auto b) { return a / b; })},
    {ops::floor_divide, elementwise<kReal>([](auto a, auto b) { return divide_down(a, b).first; })},
    {ops::remainder, elementwise<kReal>([](auto a, auto b) { return divide_down(a, b).second; })},
    {ops::pow, elementwise<kNumeric, &Simd::pow>([](auto a, auto b) { return power(a, b); })},
    {ops::maximum, elementwise<kOrdered, &Simd::maximum>(scalar::maximum)},
    {ops::minimum, elementwise<kOrdered, &Simd::minimum>(scalar::minimum)},

    {ops::equal, elementwise<kAnyKind>([](auto a, auto b) { return a == b; })},
    {ops::not_equal, elementwise<kAnyKind>([](auto a, auto b) { return a != b; })},
    {ops::less, elementwise<kOrdered>([](auto a, auto b) { return a < b; })},
    {ops::less_equal, elementwise<kOrdered>([](auto a, auto b) { return a <= b; })},

    {ops::bitwise_and, elementwise<kIntegral>([]<class T>(T a, T b) -> T { return a & b; })},
    {ops::bitwise_or, elementwise<kIntegral>([]<class T>(T a, T b) -> T { return a | b; })},
    {ops::bitwise_xor, elementwise<kIntegral>([]<class T>(T a, T b) -> T { return a ^ b; })},
    {ops::bitwise_invert, elementwise<kIntegral>([](auto x) { return inverted(x); })},

    {ops::negative,
     elementwise<kNumeric>([]<class T>(T x) { return static_cast<T>(-wrapping(x)); })},
    {ops::abs, elementwise<kAnyKind>([](auto x) { return magnitude(x); })},
    {ops::floor, elementwise<kReal, &Simd::floor>(
                     [](auto x) { return rounded(x, [](auto y) { return std::floor(y); }); })},
    {ops::ceil, elementwise<kReal, &Simd::ceil>(
                    [](auto x) { return rounded(x, [](auto y) { return std::ceil(y); }); })},
    {ops::round, elementwise<kNumeric, &Simd::round>(
                     [](auto x) { return rounded(x, [](auto y) { return std::rint(y); }); })},
    {ops::trunc, elementwise<kReal, &Simd::trunc>(
                     [](auto x) { return rounded(x, [](auto y) { return std::trunc(y); }); })},
    {ops::isnan, elementwise<kAnyKind>([](auto x) { return x != x; })},

    {ops::sqrt, elementwise<kInexact, &Simd::sqrt>([](auto x) { return std::sqrt(x); })},
    {ops::exp, elementwise<kInexact, &Simd::exp>(scalar::exp)},
    {ops::log, elementwise<kInexact, &Simd::log>([](auto x) { return std::log(x); })},
    {ops::tanh, elementwise<kInexact, &Simd::tanh>([](auto x) { return hyperbolic_tangent(x); })},
    {ops::erf, elementwise<kFloat, &Simd::erf>([](auto x) { return std::erf(x); })},
    {ops::sin, elementwise<kInexact, &Simd::sin>([](auto x) { return std::sin(x); })},
    {ops::cos, elementwise<kInexact, &Simd::cos>([](auto x) { return std::cos(x); })},

    {ops::where, {.tile = find_where}},
    {ops::sigmoid, {.tile = find_sigmoid}},
    {ops::gelu, {.tile = find_gelu<&Simd::gelu, &Simd::gelu_tanh>}},
    {ops::gelu_slope, {.tile = find_gelu<&Simd::gelu_slope, &Simd::gelu_tanh_slope>}},
};

}  // namespace
}  // namespace alnico::cpu
