// Turning a function of single elements into a tile function, for every type that it accepts.
#pragma once

#include <cmath>
#include <cstring>

#include "backends/cpu/kernel.h"
#include "backends/cpu/kernels/simd.h"
#include "core/element.h"
#include "core/widest.h"

namespace alnico::cpu {

template <class T, class F>
void map_tile(void* out, const void* const* in, int64_t count) {
  const T* a = static_cast<const T*>(in[0]);
  if constexpr (std::is_invocable_v<F, T>) {
    auto* results = static_cast<std::invoke_result_t<F, T>*>(out);
    for (int64_t i = 0; i < count; ++i) results[i] = F()(a[i]);
  } else {
    const T* b = static_cast<const T*>(in[1]);
    auto* results = static_cast<std::invoke_result_t<F, T, T>*>(out);
    for (int64_t i = 0; i < count; ++i) results[i] = F()(a[i], b[i]);
  }
}

// Half types are declined, and so run in float32.
template <class F, Kinds kinds>
TileFunction find_tile(DType dtype) {
  return visit_dtype(dtype, []<class T>() -> TileFunction {
    if constexpr (is_kind(dtype_of<T>(), kinds) && !Half<T>) return widest<map_tile<T, F>>();
    return nullptr;
  });
}

// A loop from a table of simd/, or null.
inline TileFunction tuned_tile(TileFunction Simd::* of_float32, DType dtype) {
  return dtype == DType::float32 ? simd().*of_float32 : nullptr;
}
inline TileFunction tuned_tile(TileFinder TypedKernels::* finder, DType dtype) {
  return (simd().typed->*finder)(dtype);
}
inline TileFunction tuned_tile(TileFinder finder, DType dtype) { return finder(dtype); }

// The kernel for a generic lambda without captures. The `tuned` loops take over the types that they
// have.
template <Kinds kinds, auto... tuned, class F>
Kernel elementwise(F) {
  return {.tile = [](DType dtype, const Attrs&) {
    TileFunction found = nullptr;
    ((found = found ? found : tuned_tile(tuned, dtype)), ...);
    return found ? found : find_tile<F, kinds>(dtype);
  }};
}

// For a formula that vectorises, and gives NaN where it does not hold. `Exact` takes those
// elements.
template <class T, class Quick, class Exact>
void map_tile_twice(void* out, const void* const* in, int64_t count) {
  constexpr int64_t kPart = 256;
  constexpr bool kIsUnary = std::is_invocable_v<Exact, T>;
  const T *a = static_cast<const T*>(in[0]), *b = static_cast<const T*>(in[kIsUnary ? 0 : 1]);
  const auto apply = [&](auto function, int64_t i) {
    if constexpr (kIsUnary) {
      return function(a[i]);
    } else {
      return function(a[i], b[i]);
    }
  };
  using Result = decltype(apply(Exact(), 0));
  using Real = decltype(std::real(Result()));
  constexpr int kReals = sizeof(Result) / sizeof(Real);

  Real reals[kPart * kReals];  // Apart from `out`, which may be an operand.
  for (int64_t first = 0; first < count; first += kPart) {
    const int64_t length = std::min(kPart, count - first);
    const auto set = [&](int64_t i, Result x) {
      reals[i * kReals] = std::real(x);
      if constexpr (Complex<Result>) reals[i * kReals + 1] = x.imag();
    };
    for (int64_t i = 0; i < length; ++i) set(i, apply(Quick(), first + i));
    int misses = 0;
    for (int64_t i = 0; i < length * kReals; ++i) misses += reals[i] != reals[i];
    for (int64_t i = 0; misses > 0 && i < length * kReals; ++i) {
      if (reals[i] != reals[i]) set(i / kReals, apply(Exact(), first + i / kReals));
    }
    std::memcpy(static_cast<std::byte*>(out) + first * sizeof(Result), reals,
                length * sizeof(Result));
  }
}

// Whether an operand is one number, as it is if that was broadcast.
template <class T>
bool is_uniform(const T* x, int64_t count) {
  return count > 0 && std::memcmp(x, x + 1, (count - 1) * sizeof(T)) == 0;
}

// Integer arithmetic happens in an unsigned type at least as wide as int, so that it wraps.
template <class T>
auto wrapping(T x) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::conditional_t<sizeof(T) <= 4, uint32_t, uint64_t>>(x);
  } else {
    return x;
  }
}

namespace scalar {

inline constexpr auto add = []<class T>(T a, T b) {
  return static_cast<T>(wrapping(a) + wrapping(b));
};
inline constexpr auto multiply = []<class T>(T a, T b) -> T {
  if constexpr (std::is_same_v<T, bool>) {
    return a && b;
  } else {
    return static_cast<T>(wrapping(a) * wrapping(b));
  }
};
inline constexpr auto maximum = []<class T>(T a, T b) { return a < b || b != b ? b : a; };
inline constexpr auto minimum = []<class T>(T a, T b) { return b < a || b != b ? b : a; };
inline constexpr auto exp = []<class T>(T x) {
  // The sign of a NaN, which means nothing, would otherwise reach the zeros of exp(-inf + NaN j).
  if constexpr (Complex<T>) {
    if (std::isnan(x.imag())) x.imag(NAN);
  }
  return std::exp(x);
};

}  // namespace scalar
}  // namespace alnico::cpu
