// Functions of real and complex numbers, from the C library. For complex numbers, libc++'s own are
// the textbook formulas, which cancel: its asinh(-1e9) is not finite.
#pragma once

#include <bit>
#include <cmath>
#include <complex>

namespace alnico::cpu::libm {

#define ALNICO_LIBM_FUNCTION(name)                                                     \
  inline constexpr auto name = []<class T>(T x) -> T {                                 \
    if constexpr (std::is_same_v<T, std::complex<float>>) {                            \
      return std::bit_cast<T>(__builtin_c##name##f(std::bit_cast<_Complex float>(x))); \
    } else if constexpr (std::is_same_v<T, std::complex<double>>) {                    \
      return std::bit_cast<T>(__builtin_c##name(std::bit_cast<_Complex double>(x)));   \
    } else {                                                                           \
      return std::name(x);                                                             \
    }                                                                                  \
  };

ALNICO_LIBM_FUNCTION(sqrt)
ALNICO_LIBM_FUNCTION(log)
ALNICO_LIBM_FUNCTION(tan)
ALNICO_LIBM_FUNCTION(tanh)
ALNICO_LIBM_FUNCTION(asin)
ALNICO_LIBM_FUNCTION(acos)
ALNICO_LIBM_FUNCTION(atan)
ALNICO_LIBM_FUNCTION(asinh)
ALNICO_LIBM_FUNCTION(acosh)
ALNICO_LIBM_FUNCTION(atanh)

#undef ALNICO_LIBM_FUNCTION

}  // namespace alnico::cpu::libm
