// Vectors of 32-bit integers, and the bytes that they come from and go to.
#pragma once

#include "backends/cpu/simd/halves.h"

namespace alnico::cpu {
namespace {

#if defined(__AVX512BW__)
#define ALNICO_X86(name, ...) Words(_mm512_##name(__VA_ARGS__))
using Register = __m512i;
#elif defined(__AVX2__) && !defined(ALNICO_WIDE_VECTORS)
#define ALNICO_X86(name, ...) Words(_mm256_##name(__VA_ARGS__))
using Register = __m256i;
#endif

ALNICO_INLINE Words load_words(const void* p) {
  Words x;
  __builtin_memcpy(&x, p, sizeof x);
  return x;
}

ALNICO_INLINE Vec to_float(Words x) { return __builtin_convertvector(Bits(x), Vec); }

// Stores the low byte of each lane.
ALNICO_INLINE void store_bytes(uint8_t* p, Bits x) {
#if defined(__AVX512F__)
  _mm_storeu_si128(reinterpret_cast<__m128i*>(p),
                   _mm512_maskz_cvtepi32_epi8(kAllLanes, Register(x)));
#elif defined(ALNICO_X86)
  const Words halves = ALNICO_X86(shuffle_epi8, Register(x), Register(Words{} + 0x0c080400));
  const Words joined = __builtin_shufflevector(halves, halves, 0, 4, 0, 4, 0, 4, 0, 4);
  _mm_storel_epi64(reinterpret_cast<__m128i*>(p), _mm256_castsi256_si128(Register(joined)));
#else
  const Bytes bytes = __builtin_convertvector(__builtin_convertvector(x, Shorts), Bytes);
  __builtin_memcpy(p, &bytes, sizeof bytes);
#endif
}

}  // namespace
}  // namespace alnico::cpu
