// Vectors of float64, which have half as many lanes.
#pragma once

#include "backends/cpu/simd/vector.h"

namespace alnico::cpu {
namespace {

using Vec64 = double __attribute__((vector_size(4 * kLanes)));
using Bits64 = uint64_t __attribute__((vector_size(4 * kLanes)));
using Mask64 = decltype(Vec64{} < Vec64{});
typedef double UnalignedVec64 __attribute__((vector_size(4 * kLanes), aligned(8), may_alias));
constexpr int kLanes64 = kLanes / 2;
// GCC warns of its own headers unless an intrinsic has a mask.
constexpr int kAllLanes64 = (1 << kLanes64) - 1;

ALNICO_INLINE Vec64 splat64(double x) { return x - Vec64{}; }
ALNICO_INLINE Vec64 load(const double* p) { return *reinterpret_cast<const UnalignedVec64*>(p); }
ALNICO_INLINE void store(double* p, Vec64 x) { *reinterpret_cast<UnalignedVec64*>(p) = x; }

ALNICO_INLINE Vec64 fma(Vec64 a, Vec64 b, Vec64 c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_pd(a, b, c);
#elif defined(ALNICO_WIDE_VECTORS)
  for (int i = 0; i < kLanes64; ++i) c[i] = __builtin_fma(a[i], b[i], c[i]);
  return c;
#elif defined(__AVX2__)
  return _mm256_fmadd_pd(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f64(c, a, b);
#else
  return a * b + c;
#endif
}
ALNICO_INLINE Vec64 fma(Vec64 a, double b, Vec64 c) { return fma(a, splat64(b), c); }

ALNICO_INLINE Vec64 sqrt(Vec64 x) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_pd(kAllLanes64, x);
#else
  for (int i = 0; i < kLanes64; ++i) x[i] = __builtin_sqrt(x[i]);  // Becomes one instruction.
  return x;
#endif
}

constexpr uint64_t kSignBit64 = uint64_t{1} << 63;

ALNICO_INLINE Vec64 abs(Vec64 x) { return Vec64(Bits64(x) & ~kSignBit64); }
// Negates the lanes in which `sign` has its sign bit set.
ALNICO_INLINE Vec64 times_sign_of(Vec64 sign, Vec64 x) {
  return Vec64(Bits64(x) ^ (Bits64(sign) & kSignBit64));
}

}  // namespace
}  // namespace alnico::cpu
