// The vector type that every kernel is written over, and each instruction set's tile sizes.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define ALNICO_INLINE [[gnu::always_inline]] inline
// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define ALNICO_UNROLL _Pragma("GCC unroll 36")

namespace alnico::cpu {
namespace {

// A matrix tile has 6 rows of kPanelVectors accumulators: 24 of 32 registers, or 12 of 16.
// Narrow vectors leave few issue slots for the loop itself, so it is unrolled kDepthUnroll times.
// ALNICO_WIDE_VECTORS builds the AVX-512 shapes from narrower instructions, to test them anywhere.
#if defined(__AVX512F__) || defined(ALNICO_WIDE_VECTORS)
constexpr int kLanes = 16, kPanelVectors = 4, kDepthBlock = 512, kDepthUnroll = 1;
#elif defined(__AVX2__)
constexpr int kLanes = 8, kPanelVectors = 2, kDepthBlock = 384, kDepthUnroll = 4;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kPanelVectors = 4, kDepthBlock = 512, kDepthUnroll = 2;
#else
constexpr int kLanes = 4, kPanelVectors = 2, kDepthBlock = 512, kDepthUnroll = 2;
#endif

constexpr float kInfinity = __builtin_inff();

using Vec = float __attribute__((vector_size(4 * kLanes)));
using Bits = int32_t __attribute__((vector_size(4 * kLanes)));
using Bytes = uint8_t __attribute__((vector_size(kLanes)));
// In an alias declaration, Clang would ignore the alignment.
typedef float UnalignedVec __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));

// The lane numbers as a parameter pack, for shuffles.
template <int... I>
struct LaneList {};
template <int N, int... I>
constexpr auto lane_list() {
  if constexpr (N == 0) {
    return LaneList<I...>();
  } else {
    return lane_list<N - 1, N - 1, I...>();
  }
}
constexpr auto kLaneList = lane_list<kLanes>();

template <int... I>
ALNICO_INLINE Bits lane_numbers(LaneList<I...>) {
  return Bits{I...};
}

ALNICO_INLINE Vec splat(float x) { return x - Vec{}; }
ALNICO_INLINE Bits bits(Vec x) { return reinterpret_cast<Bits>(x); }
ALNICO_INLINE Vec from_bits(Bits x) { return reinterpret_cast<Vec>(x); }

ALNICO_INLINE Vec load(const float* p) { return *reinterpret_cast<const UnalignedVec*>(p); }
ALNICO_INLINE void store(float* p, Vec x) { *reinterpret_cast<UnalignedVec*>(p) = x; }

// These touch only the first `count` lanes, if there are fewer than a vector's worth.
ALNICO_INLINE Vec load(const float* p, int64_t count, float rest = 0) {
  if (count >= kLanes) return load(p);
#if defined(__AVX512F__)
  return _mm512_mask_loadu_ps(splat(rest), static_cast<__mmask16>((1u << count) - 1), p);
#elif defined(__AVX2__) && !defined(ALNICO_WIDE_VECTORS)
  const Bits is_inside = lane_numbers(kLaneList) < static_cast<int>(count);
  return is_inside ? Vec(_mm256_maskload_ps(p, __m256i(is_inside))) : splat(rest);
#else
  Vec x = splat(rest);
  for (int i = 0; i < count; ++i) x[i] = p[i];
  return x;
#endif
}

ALNICO_INLINE void store(float* p, Vec x, int64_t count) {
  if (count >= kLanes) return store(p, x);
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(p, static_cast<__mmask16>((1u << count) - 1), x);
#else
  for (int i = 0; i < count; ++i) p[i] = x[i];
#endif
}

// Calls `body(index, lanes)` for each vector of a row. Whole ones have a constant `lanes`.
template <class Body>
ALNICO_INLINE void for_each_vector(int64_t length, Body body) {
  int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes) body(i, kLanes);
  if (i < length) body(i, length - i);
}

// A single stream outruns the hardware's prefetcher, which stops at the end of each page.
ALNICO_INLINE void prefetch_ahead(const void* p) {
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(p) + 2048));
}

// a * b + c, with one rounding where the instruction set has it.
ALNICO_INLINE Vec fma(Vec a, Vec b, Vec c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(ALNICO_WIDE_VECTORS)
  for (int i = 0; i < kLanes; ++i) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
  return c;
#elif defined(__AVX2__)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}
ALNICO_INLINE Vec fma(Vec a, float b, Vec c) { return fma(a, splat(b), c); }

ALNICO_INLINE Vec sqrt(Vec x) {
  for (int i = 0; i < kLanes; ++i) x[i] = __builtin_sqrtf(x[i]);  // Becomes one instruction.
  return x;
}

ALNICO_INLINE Vec abs(Vec x) { return from_bits(bits(x) & INT32_MAX); }
ALNICO_INLINE Vec with_sign_of(Vec sign, Vec magnitude) {
  return from_bits(bits(magnitude) | (bits(sign) & INT32_MIN));
}

// Each is one instruction on x86. A NaN in `x` stays, and one in `bound` is ignored.
ALNICO_INLINE Vec at_least(Vec x, Vec bound) { return bound > x ? bound : x; }
ALNICO_INLINE Vec at_most(Vec x, Vec bound) { return bound < x ? bound : x; }
ALNICO_INLINE Vec clamp(Vec x, float low, float high) {
  return at_most(at_least(x, splat(low)), splat(high));
}

// These keep a NaN on either side.
ALNICO_INLINE Vec maximum(Vec a, Vec b) { return b != b ? b : at_least(a, b); }
ALNICO_INLINE Vec minimum(Vec a, Vec b) { return b != b ? b : at_most(a, b); }
ALNICO_INLINE Vec add(Vec a, Vec b) { return a + b; }

// For the result of comparing vectors of any type.
template <class Mask>
ALNICO_INLINE bool any_lane(Mask mask) {
#if defined(__AVX512F__)
  return _mm512_test_epi64_mask(__m512i(mask), __m512i(mask));
#elif defined(__AVX2__) && !defined(ALNICO_WIDE_VECTORS)
  return _mm256_movemask_epi8(__m256i(mask));
#else
  using Words64 = uint64_t __attribute__((vector_size(sizeof(Vec))));
  uint64_t any = 0;
  ALNICO_UNROLL
  for (int i = 0; i < kLanes / 2; ++i) any |= Words64(mask)[i];
  return any;
#endif
}

template <int Distance, class Vector, int... I>
ALNICO_INLINE Vector swap_lanes(Vector x, LaneList<I...>) {
  return __builtin_shufflevector(x, x, (I ^ Distance)...);
}

// Combines all lanes, and leaves the result in each.
template <Vec (*combine)(Vec, Vec), int Distance = kLanes / 2>
ALNICO_INLINE Vec across_lanes(Vec x) {
  x = combine(x, swap_lanes<Distance>(x, kLaneList));
  if constexpr (Distance > 1) x = across_lanes<combine, Distance / 2>(x);
  return x;
}

template <int First, int... I>
ALNICO_INLINE Vec interleave(Vec a, Vec b, LaneList<I...>) {
  return __builtin_shufflevector(a, b, (First + I / 2 + I % 2 * kLanes)...);
}

// Interleaving the two halves of a square, log2(side) times, transposes it.
ALNICO_INLINE void transpose(Vec (&rows)[kLanes]) {
  ALNICO_UNROLL
  for (int round = 0; round < __builtin_ctz(kLanes); ++round) {
    Vec mixed[kLanes];
    ALNICO_UNROLL
    for (int i = 0; i < kLanes / 2; ++i) {
      mixed[2 * i] = interleave<0>(rows[i], rows[i + kLanes / 2], kLaneList);
      mixed[2 * i + 1] = interleave<kLanes / 2>(rows[i], rows[i + kLanes / 2], kLaneList);
    }
    ALNICO_UNROLL
    for (int i = 0; i < kLanes; ++i) rows[i] = mixed[i];
  }
}

}  // namespace
}  // namespace alnico::cpu
