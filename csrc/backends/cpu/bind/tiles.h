// Turning a function of single elements into a tile function, for every type that it accepts.
#pragma once

#include <cmath>

#include "backends/cpu/kernel.h"
#include "backends/cpu/kernels/simd.h"
#include "core/element.h"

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
    if constexpr (is_kind(dtype_of<T>(), kinds) && !Half<T>) return map_tile<T, F>;
    return nullptr;
  });
}

// The kernel for a generic lambda without captures. `vectorized`, if given, takes over float32.
template <Kinds kinds, TileFunction Simd::* vectorized = nullptr, class F>
Kernel elementwise(F) {
  return {.tile = [](DType dtype, const Attrs&) {
    if constexpr (vectorized != nullptr) {
      if (dtype == DType::float32) return simd().*vectorized;
    }
    return find_tile<F, kinds>(dtype);
  }};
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
