// The C++ type behind each DType, and conversion of single elements.
#pragma once

#include <bit>
#include <complex>
#include <limits>
#include <tuple>
#include <type_traits>

#include "core/dtype.h"
#include "core/half.h"

namespace alnico {

// In the order of DType.
using ElementTypes =
    std::tuple<bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
               Float16, BFloat16, float, double, std::complex<float>, std::complex<double>>;

template <class T>
concept Half = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;
template <class T>
concept Complex = std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;

template <class T, int Index = 0>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, std::tuple_element_t<Index, ElementTypes>>) {
    return static_cast<DType>(Index);
  } else {
    return dtype_of<T, Index + 1>();
  }
}

// Calls `visitor.operator()<T>()` with the element type of `type`.
template <int Index = 0, class Visitor>
decltype(auto) visit_dtype(DType type, Visitor&& visitor) {
  if constexpr (Index + 1 < kDTypeCount) {
    if (static_cast<int>(type) != Index) return visit_dtype<Index + 1>(type, visitor);
  }
  return visitor.template operator()<std::tuple_element_t<Index, ElementTypes>>();
}

// Narrows to float32 so that a second rounding, to a half type, gives the nearest value.
inline float round_to_odd(double value) {
  const float nearest = static_cast<float>(value);
  if (nearest == value || value != value) return nearest;
  const uint32_t toward_zero =
      std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(value));
  return std::bit_cast<float>(toward_zero | 1);
}

// A cast that is defined for every value: floats saturate in integer types, and NaN becomes 0.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (Half<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From{};
  } else if constexpr (Complex<To>) {
    using Part = typename To::value_type;
    if constexpr (Complex<From>) {
      return To(static_cast<Part>(value.real()), static_cast<Part>(value.imag()));
    } else {
      return To(static_cast<Part>(value));
    }
  } else if constexpr (Complex<From>) {
    return convert<To>(value.real());
  } else if constexpr (Half<To>) {
    if constexpr (std::is_same_v<From, float>) {
      return To(value);
    } else {
      return To(round_to_odd(static_cast<double>(value)));
    }
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    // Without branches, so that loops over it vectorise. The largest integer may have no float.
    constexpr From kLowest = Limits::min(), kHighest = static_cast<From>(Limits::max());
    const From number = value == value ? value : 0, raised = number > kLowest ? number : kLowest;
    if constexpr (Limits::digits <= std::numeric_limits<From>::digits) {
      return static_cast<To>(raised < kHighest ? raised : kHighest);
    } else {
      const To inside = static_cast<To>(raised < kHighest ? raised : 0);
      return raised < kHighest ? inside : Limits::max();
    }
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace alnico
