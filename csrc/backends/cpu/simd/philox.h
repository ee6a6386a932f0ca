// Philox, with one counter in each 64-bit lane. Only the low half of a lane means anything.
#pragma once

#include "backends/cpu/simd/vector.h"
#include "core/philox.h"

namespace alnico::cpu {
namespace {

using Pairs = uint64_t __attribute__((vector_size(4 * kLanes)));

// The full products of the low halves.
ALNICO_INLINE Pairs multiply_low(Pairs a, uint32_t b) {
#if defined(__AVX512F__)
  return Pairs(_mm512_maskz_mul_epu32(0xff, __m512i(a), _mm512_set1_epi64(b)));
#elif defined(__AVX2__) && !defined(ALNICO_WIDE_VECTORS)
  return Pairs(_mm256_mul_epu32(__m256i(a), _mm256_set1_epi64x(b)));
#elif defined(__x86_64__) && !defined(ALNICO_WIDE_VECTORS)
  return Pairs(_mm_mul_epu32(__m128i(a), _mm_set1_epi64x(b)));
#elif defined(__aarch64__)
  return Pairs(vmull_n_u32(vmovn_u64(uint64x2_t(a)), b));
#else
  return (a & UINT32_MAX) * b;
#endif
}

template <int First, int... I>
ALNICO_INLINE Pairs interleave_pairs(Pairs a, Pairs b, LaneList<I...>) {
  return __builtin_shufflevector(a, b, (First + I / 2 + I % 2 * kLanes / 2)...);
}

// Two independent groups of counters hide the latency of the multiplications.
void philox(uint32_t* out, int64_t count, const uint64_t* state, uint64_t first_block) {
  constexpr int kPairs = kLanes / 2, kGroups = 2, kWords = 4 * kPairs * kGroups;
  Pairs steps = {};
  for (int i = 0; i < kPairs; ++i) steps[i] = first_block + i;

  for (int64_t done = 0; done < count; done += kWords) {
    Pairs words[kGroups][4], results[kGroups][2];
    ALNICO_UNROLL
    for (auto& w : words) {
      w[0] = steps + state[0];
      w[2] = state[1] - Pairs(w[0] < steps);
      w[1] = w[0] >> 32;
      w[3] = w[2] >> 32;
      steps += kPairs;
    }
    ALNICO_UNROLL
    for (uint64_t i = 0; i < kPhiloxRounds; ++i) {
      ALNICO_UNROLL
      for (auto& w : words) {
        const Pairs a = multiply_low(w[0], kPhiloxFactors[0]);
        const Pairs b = multiply_low(w[2], kPhiloxFactors[1]);
        w[0] = b >> 32 ^ w[1] ^ (state[2] + i * kPhiloxKeySteps[0]);
        w[2] = a >> 32 ^ w[3] ^ ((state[2] >> 32) + i * kPhiloxKeySteps[1]);
        w[1] = b;
        w[3] = a;
      }
    }
    ALNICO_UNROLL
    for (int group = 0; group < kGroups; ++group) {
      const auto& w = words[group];
      const Pairs front = (w[0] & UINT32_MAX) | w[1] << 32, back = (w[2] & UINT32_MAX) | w[3] << 32;
      results[group][0] = interleave_pairs<0>(front, back, lane_list<kPairs>());
      results[group][1] = interleave_pairs<kPairs / 2>(front, back, lane_list<kPairs>());
    }
    if (count - done < kWords) {
      __builtin_memcpy(out + done, results, 4 * (count - done));
    } else {
      __builtin_memcpy(out + done, results, sizeof results);
    }
  }
}

}  // namespace
}  // namespace alnico::cpu
