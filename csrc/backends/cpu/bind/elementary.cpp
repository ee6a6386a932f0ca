// The elementwise functions that come from the C library, shifts, and complex numbers' parts.
#include <cmath>
#include <numbers>

#include "backends/cpu/bind/libm.h"
#include "backends/cpu/bind/tiles.h"
#include "ops/arithmetic.h"
#include "ops/elementwise.h"

namespace alnico::cpu {
namespace {

template <class T>
T exp_minus_one(T x) {
  if constexpr (Complex<T>) {
    if (x == T() || !(std::abs(x.real()) < 1)) return scalar::exp(x) - T(1);
    const auto half_sine = std::sin(x.imag() / 2);
    return {std::expm1(x.real()) * std::cos(x.imag()) - 2 * half_sine * half_sine,
            std::exp(x.real()) * std::sin(x.imag())};
  } else {
    return std::expm1(x);
  }
}

template <class T>
T log_one_plus(T x) {
  if constexpr (Complex<T>) {
    const auto a = x.real(), b = x.imag();
    if (!(std::abs(x) < 0.5)) return libm::log(T(1 + a, b));
    return {std::log1p(a * (2 + a) + b * b) / 2, std::atan2(b, 1 + a)};
  } else {
    return std::log1p(x);
  }
}

template <class T>
T log_two(T x) {
  if constexpr (Complex<T>) {
    return libm::log(x) / std::numbers::ln2_v<typename T::value_type>;
  } else {
    return std::log2(x);
  }
}

// As in NumPy, a negative count shifts everything out too.
template <class T>
bool shifts_out(T count) {
  return static_cast<std::make_unsigned_t<T>>(count) >= 8 * sizeof(T);
}

template <class T, bool kIsLeft>
void shift_tile(void* out, const void* const* in, int64_t count) {
  const T *x = static_cast<const T*>(in[0]), *counts = static_cast<const T*>(in[1]);
  T* const results = static_cast<T*>(out);
  // The mask tells the compiler that narrow lanes will do.
  const auto shifted = [](T value, T by) -> T {
    by &= 8 * sizeof(T) - 1;
    return kIsLeft ? wrapping(value) << by : value >> by;
  };
  if (is_uniform(counts, count) && !shifts_out(counts[0])) {
    const T by = counts[0];
    if constexpr (sizeof(T) == 1) {  // x86 shifts no bytes, so they are multiplied in 16 bits.
      const int16_t factor = kIsLeft ? 1 << by : 256 >> by;
      for (int64_t i = 0; i < count; ++i) results[i] = uint16_t(x[i] * factor) >> (kIsLeft ? 0 : 8);
    } else {
      for (int64_t i = 0; i < count; ++i) results[i] = shifted(x[i], by);
    }
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    const T fill = kIsLeft ? 0 : -std::cmp_less(+x[i], 0);
    results[i] = shifts_out(counts[i]) ? fill : shifted(x[i], counts[i]);
  }
}

template <bool kIsLeft>
TileFunction find_shift(DType dtype, const Attrs&) {
  return visit_dtype(dtype, []<class T>() -> TileFunction {
    if constexpr (is_kind(dtype_of<T>(), kInteger)) return widest<shift_tile<T, kIsLeft>>();
    return nullptr;
  });
}

// Stepping in float32 would round back to where it began.
template <Half T>
struct NextHalf {
  T operator()(T from, T toward) const {
    const float a = static_cast<float>(from), b = static_cast<float>(toward);
    if (a == b || std::isunordered(a, b)) return T(a == b ? b : NAN);
    if (a == 0) from.bits = toward.bits & 0x8000;
    from.bits += a == 0 || (a < b) == (a > 0) ? 1 : -1;
    return from;
  }
};

TileFunction find_nextafter(DType dtype, const Attrs& attrs) {
  if (dtype == DType::float16) return map_tile<Float16, NextHalf<Float16>>;
  if (dtype == DType::bfloat16) return map_tile<BFloat16, NextHalf<BFloat16>>;
  return elementwise<kFloat>([](auto a, auto b) { return std::nextafter(a, b); })
      .tile(dtype, attrs);
}

const Registration elementary_operations = {
    {ops::exp2, elementwise<kFloat, &TypedKernels::exp2>([](auto x) { return std::exp2(x); })},
    {ops::expm1, elementwise<kInexact, &Simd::expm1, &TypedKernels::expm1>(
                     [](auto x) { return exp_minus_one(x); })},
    {ops::log1p, elementwise<kInexact, &Simd::log1p, &TypedKernels::log1p>(
                     [](auto x) { return log_one_plus(x); })},
    {ops::log2,
     elementwise<kInexact, &Simd::log2, &TypedKernels::log2>([](auto x) { return log_two(x); })},
    {ops::log10, elementwise<kInexact, &Simd::log10, &TypedKernels::log10>(
                     [](auto x) { return std::log10(x); })},
    {ops::tan, elementwise<kInexact, &TypedKernels::tan>(libm::tan)},
    {ops::asin, elementwise<kInexact, &TypedKernels::asin>(libm::asin)},
    {ops::acos, elementwise<kInexact, &TypedKernels::acos>(libm::acos)},
    {ops::atan, elementwise<kInexact, &TypedKernels::atan>(libm::atan)},
    {ops::sinh, elementwise<kInexact, &TypedKernels::sinh>([](auto x) { return std::sinh(x); })},
    {ops::cosh, elementwise<kInexact, &TypedKernels::cosh>([](auto x) { return std::cosh(x); })},
    {ops::asinh, elementwise<kInexact, &TypedKernels::asinh>(libm::asinh)},
    {ops::acosh, elementwise<kInexact, &TypedKernels::acosh>(libm::acosh)},
    {ops::atanh, elementwise<kInexact, &TypedKernels::atanh>(libm::atanh)},

    {ops::atan2,
     elementwise<kFloat, &TypedKernels::atan2>([](auto a, auto b) { return std::atan2(a, b); })},
    {ops::hypot,
     elementwise<kFloat, &TypedKernels::hypot>([](auto a, auto b) { return std::hypot(a, b); })},
    {ops::copysign, elementwise<kFloat>([](auto a, auto b) { return std::copysign(a, b); })},
    {ops::nextafter, {.tile = find_nextafter}},

    {ops::bitwise_left_shift, {.tile = find_shift<true>}},
    {ops::bitwise_right_shift, {.tile = find_shift<false>}},
    {ops::real_part, elementwise<kComplex>([](auto x) { return x.real(); })},
    {ops::imag_part, elementwise<kComplex>([](auto x) { return x.imag(); })},
    {ops::make_complex, elementwise<kFloat>([](auto a, auto b) { return std::complex(a, b); })},
};

}  // namespace
}  // namespace alnico::cpu
