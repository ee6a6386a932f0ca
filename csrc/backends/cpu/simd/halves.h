// Reading float16 and bfloat16 as float32 vectors, and writing them.
#pragma once

#include "backends/cpu/simd/vector.h"

namespace alnico::cpu {
namespace {

enum class F16 : uint16_t {};
enum class BF16 : uint16_t {};

using Words = uint32_t __attribute__((vector_size(4 * kLanes)));
using Shorts = uint16_t __attribute__((vector_size(2 * kLanes)));

// GCC 12 warns about an undefined operand in AVX-512 conversions that have no mask.
[[maybe_unused]] constexpr uint16_t kAllLanes = 0xffff;

// One element for each lane, without a sign.
ALNICO_INLINE Words zero_extended(const uint16_t* p) {
#if defined(__AVX512F__)
  return Words(_mm512_maskz_cvtepu16_epi32(
      kAllLanes, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(p))));
#elif defined(__AVX2__) && !defined(ALNICO_WIDE_VECTORS)
  return Words(_mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(p))));
#else
  Shorts x;
  __builtin_memcpy(&x, p, sizeof x);
  return __builtin_convertvector(x, Words);
#endif
}

ALNICO_INLINE Words zero_extended(const uint8_t* p) {
#if defined(__AVX512F__)
  return Words(
      _mm512_maskz_cvtepu8_epi32(kAllLanes, _mm_loadu_si128(reinterpret_cast<const __m128i*>(p))));
#elif defined(__AVX2__) && !defined(ALNICO_WIDE_VECTORS)
  return Words(_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(p))));
#else
  Bytes x;
  __builtin_memcpy(&x, p, sizeof x);
  return __builtin_convertvector(__builtin_convertvector(x, Shorts), Words);
#endif
}

ALNICO_INLINE Vec load(const BF16* p) {
  return Vec(zero_extended(reinterpret_cast<const uint16_t*>(p)) << 16);
}

ALNICO_INLINE Vec load(const F16* p) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtph_ps(kAllLanes, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(p)));
#elif defined(__F16C__) && !defined(ALNICO_WIDE_VECTORS)
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(p)));
#elif defined(__aarch64__) && !defined(ALNICO_WIDE_VECTORS)
  return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(reinterpret_cast<const uint16_t*>(p))));
#else
  constexpr uint32_t kSmallestNormal = 0x400, kInfinityBits = 0x7c00, kExponentShift = 127 - 15;
  const Words x = zero_extended(reinterpret_cast<const uint16_t*>(p)), magnitude = x & 0x7fff;
  Words word = (magnitude << 13) + (kExponentShift << 23);
  word = magnitude >= kInfinityBits ? word | 0x7f800000 : word;
  word = magnitude < kSmallestNormal
             ? Words(__builtin_convertvector(Bits(magnitude), Vec) * 0x1p-24f)
             : word;
  return Vec(word | (x & 0x8000) << 16);
#endif
}

// With zeros after the first `count` lanes.
template <class Half>
  requires(sizeof(Half) == 2)
ALNICO_INLINE Vec load(const Half* p, int64_t count) {
  if (count >= kLanes) return load(p);
  Half part[kLanes] = {};
  for (int i = 0; i < count; ++i) part[i] = p[i];
  return load(part);
}

template <class T>
[[gnu::flatten]] void widen(void* out, const void* const* in, int64_t count) {
  for_each_vector(count, [&](int64_t i, int64_t lanes) {
    store(static_cast<float*>(out) + i, load(static_cast<const T*>(in[0]) + i, lanes), lanes);
  });
}

#if defined(__AVX512F__) || \
    (!defined(ALNICO_WIDE_VECTORS) && (defined(__F16C__) || defined(__aarch64__)))
[[gnu::flatten, maybe_unused]] void to_float16(void* out, const void* const* in, int64_t count) {
  for_each_vector(count, [&](int64_t i, int64_t lanes) {
    const Vec x = load(static_cast<const float*>(in[0]) + i, lanes);
#if defined(__AVX512F__)
    const auto rounded = _mm512_maskz_cvtps_ph(kAllLanes, x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__F16C__)
    const auto rounded = _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
#else
    const auto rounded = vcvt_f16_f32(x);
#endif
    __builtin_memcpy(static_cast<F16*>(out) + i, &rounded, lanes * sizeof(F16));
  });
}
#else
[[maybe_unused]] constexpr void (*to_float16)(void*, const void* const*, int64_t) = nullptr;
#endif

}  // namespace
}  // namespace alnico::cpu
