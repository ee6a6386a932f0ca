#include "ops/elementwise.h"

#include <cmath>
#include <cstring>

#include "backends/cpu/bind/libm.h"
#include "backends/cpu/bind/tiles.h"
#include "ops/activation.h"

namespace alnico::cpu {
namespace {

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
  T result = libm::tanh(x);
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
  const auto *chosen_if = static_cast<const std::byte*>(in[1]),
             *chosen_else = static_cast<const std::byte*>(in[2]);
  for (int64_t i = 0; i < count; ++i) {
    Word a, b;
    std::memcpy(&a, chosen_if + i * sizeof a, sizeof a);
    std::memcpy(&b, chosen_else + i * sizeof b, sizeof b);
    // As a mask, since the compiler would not load both sides of a choice.
    const Word chosen = b ^ ((a ^ b) & (Word{0} - condition[i]));
    std::memcpy(static_cast<std::byte*>(out) + i * sizeof chosen, &chosen, sizeof chosen);
  }
}

TileFunction find_where(DType dtype, const Attrs&) {
  switch (size_of(dtype)) {
    case 1: return widest<where_tile<uint8_t>>();
    case 2: return widest<where_tile<uint16_t>>();
    case 4: return widest<where_tile<uint32_t>>();
    case 8: return widest<where_tile<uint64_t>>();
    default: return where_tile<unsigned __int128>;
  }
}

// The standard's complex operators take care of infinities, and so do not vectorise. complex64 is
// divided and measured in float64, whose range is wide enough for the squares.
struct QuickProduct {
  template <class T>
  T operator()(T a, T b) const {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  }
};
struct QuickQuotient {
  std::complex<float> operator()(std::complex<double> a, std::complex<double> b) const {
    const double scale = 1 / (b.real() * b.real() + b.imag() * b.imag());
    return std::complex<float>(QuickProduct()(a, std::conj(b)) * scale);
  }
};
struct QuickMagnitude {
  float operator()(std::complex<double> x) const {
    return std::sqrt(x.real() * x.real() + x.imag() * x.imag());
  }
};

TileFunction find_complex_product(DType dtype) {
  if (dtype == DType::complex64)
    return widest<
        map_tile_twice<std::complex<float>, QuickProduct, std::multiplies<std::complex<float>>>>();
  if (dtype != DType::complex128) return nullptr;
  return widest<
      map_tile_twice<std::complex<double>, QuickProduct, std::multiplies<std::complex<double>>>>();
}

TileFunction find_complex_quotient(DType dtype) {
  if (dtype != DType::complex64) return nullptr;
  return widest<
      map_tile_twice<std::complex<float>, QuickQuotient, std::divides<std::complex<float>>>>();
}

TileFunction find_magnitude(DType dtype) {
  using Exact = decltype([](std::complex<float> x) { return std::abs(x); });
  using ClearSign = decltype([](uint16_t bits) -> uint16_t { return bits & INT16_MAX; });
  if (is_half(dtype)) return widest<map_tile<uint16_t, ClearSign>>();
  if (dtype != DType::complex64) return nullptr;
  return widest<map_tile_twice<std::complex<float>, QuickMagnitude, Exact>>();
}

// Half types are ordered as their signs and magnitudes are, and so need not be widened.
template <class Better, int16_t kInfinityBits>
struct HalfExtreme {
  int16_t operator()(int16_t a, int16_t b) const {
    const auto size = [](int16_t x) -> int16_t { return x & INT16_MAX; };
    const auto rank = [&](int16_t x) -> int16_t { return x < 0 ? -size(x) : x; };
    const bool is_better = Better()(rank(b), rank(a)), a_is_number = size(a) <= kInfinityBits;
    return ((is_better & a_is_number) | (size(b) > kInfinityBits)) ? b : a;
  }
};

template <class Better>
TileFunction find_half_extreme(DType dtype) {
  if (dtype == DType::float16) return widest<map_tile<int16_t, HalfExtreme<Better, 0x7c00>>>();
  return dtype == DType::bfloat16 ? widest<map_tile<int16_t, HalfExtreme<Better, 0x7f80>>>()
                                  : nullptr;
}

TileFunction find_half_negative(DType dtype) {
  using FlipSign = decltype([](uint16_t bits) -> uint16_t { return bits ^ INT16_MIN; });
  return is_half(dtype) ? widest<map_tile<uint16_t, FlipSign>>() : nullptr;
}

template <TileFunction Simd::* function>
TileFunction find_activation(DType dtype, const Attrs&) {
  return tuned_tile(function, dtype);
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
    {ops::multiply, elementwise<kAnyKind, &Simd::multiply, find_complex_product>(scalar::multiply)},
    {ops::divide, elementwise<kInexact, &Simd::divide, find_complex_quotient>(
                      [](auto a, auto b) { return a / b; })},
    {ops::pow, elementwise<kNumeric, &Simd::pow, &TypedKernels::pow>(
                   [](auto a, auto b) { return power(a, b); })},
    {ops::maximum,
     elementwise<kOrdered, &Simd::maximum, find_half_extreme<std::greater<>>>(scalar::maximum)},
    {ops::minimum,
     elementwise<kOrdered, &Simd::minimum, find_half_extreme<std::less<>>>(scalar::minimum)},

    {ops::equal, elementwise<kAnyKind>([](auto a, auto b) { return a == b; })},
    {ops::not_equal, elementwise<kAnyKind>([](auto a, auto b) { return a != b; })},
    {ops::less, elementwise<kOrdered>([](auto a, auto b) { return a < b; })},
    {ops::less_equal, elementwise<kOrdered>([](auto a, auto b) { return a <= b; })},

    {ops::bitwise_and, elementwise<kIntegral>([]<class T>(T a, T b) -> T { return a & b; })},
    {ops::bitwise_or, elementwise<kIntegral>([]<class T>(T a, T b) -> T { return a | b; })},
    {ops::bitwise_xor, elementwise<kIntegral>([]<class T>(T a, T b) -> T { return a ^ b; })},
    {ops::bitwise_invert, elementwise<kIntegral>([](auto x) { return inverted(x); })},

    {ops::negative, elementwise<kNumeric, find_half_negative>(
                        []<class T>(T x) { return static_cast<T>(-wrapping(x)); })},
    {ops::abs, elementwise<kAnyKind, find_magnitude>([](auto x) { return magnitude(x); })},
    {ops::sign, elementwise<kReal>([]<class T>(T x) -> T {
       return x > 0 ? 1 : x == 0 ? 0 : x == x ? -1 : x;
     })},
    {ops::floor, elementwise<kReal, &Simd::floor>(
                     [](auto x) { return rounded(x, [](auto y) { return std::floor(y); }); })},
    {ops::ceil, elementwise<kReal, &Simd::ceil>(
                    [](auto x) { return rounded(x, [](auto y) { return std::ceil(y); }); })},
    {ops::round, elementwise<kNumeric, &Simd::round>(
                     [](auto x) { return rounded(x, [](auto y) { return std::rint(y); }); })},
    {ops::trunc, elementwise<kReal, &Simd::trunc>(
                     [](auto x) { return rounded(x, [](auto y) { return std::trunc(y); }); })},
    {ops::isnan, elementwise<kAnyKind>([](auto x) { return x != x; })},

    {ops::sqrt, elementwise<kInexact, &Simd::sqrt>(libm::sqrt)},
    {ops::exp, elementwise<kInexact, &Simd::exp, &TypedKernels::exp>(scalar::exp)},
    {ops::log, elementwise<kInexact, &Simd::log, &TypedKernels::log>(libm::log)},
    {ops::tanh, elementwise<kInexact, &Simd::tanh, &TypedKernels::tanh>(
                    [](auto x) { return hyperbolic_tangent(x); })},
    {ops::erf,
     elementwise<kFloat, &Simd::erf, &TypedKernels::erf>([](auto x) { return std::erf(x); })},
    {ops::sin,
     elementwise<kInexact, &Simd::sin, &TypedKernels::sin>([](auto x) { return std::sin(x); })},
    {ops::cos,
     elementwise<kInexact, &Simd::cos, &TypedKernels::cos>([](auto x) { return std::cos(x); })},

    {ops::where, {.tile = find_where}},
    {ops::sigmoid, {.tile = find_activation<&Simd::sigmoid>}},
    {ops::silu, {.tile = find_activation<&Simd::silu>}},
    {ops::hardswish, {.tile = find_activation<&Simd::hardswish>}},
    {ops::gelu, {.tile = find_gelu<&Simd::gelu, &Simd::gelu_tanh>}},
    {ops::gelu_slope, {.tile = find_gelu<&Simd::gelu_slope, &Simd::gelu_tanh_slope>}},
};

}  // namespace
}  // namespace alnico::cpu
