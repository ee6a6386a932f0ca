// Nothing but independent multiply-adds on vectors of LANES floats.
#include <immintrin.h>

#if LANES == 16
#define INTRINSIC(name) _mm512_##name
typedef __m512 Vector;
#else
#define INTRINSIC(name) _mm256_##name
typedef __m256 Vector;
#endif

enum { kChains = 12 };

// Performs about `flops` operations. The result only keeps the work alive.
float multiply_add(double flops, float factor) {
  const Vector term = INTRINSIC(set1_ps)(factor);
  Vector sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = INTRINSIC(set1_ps)(i);
  for (long rounds = flops / (2 * LANES * kChains); rounds > 0; --rounds) {
#pragma GCC unroll 12
    for (int i = 0; i < kChains; ++i) sums[i] = INTRINSIC(fmadd_ps)(sums[i], term, term);
  }
  for (int i = 1; i < kChains; ++i) sums[0] += sums[i];
  return sums[0][0];
}
