// The build defines ALNICO_SIMD_TABLE for each instruction set.
#include "backends/cpu/simd/bf16.h"

#include "backends/cpu/simd/gemm.h"

namespace alnico::cpu {
namespace {

using Words = uint32_t __attribute__((vector_size(4 * kLanes)));

constexpr uint32_t kHighHalf = 0xffff0000;

// `dot` adds to each lane the products of its pairs in `a` and in `b`.
#if defined(__AVX512BF16__)
constexpr char kName[] = "bfloat16";
ALNICO_INLINE Vec dot(Vec sums, Words a, Words b) {
  return _mm512_dpbf16_ps(sums, __m512bh(a), __m512bh(b));
}
#elif defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
constexpr char kName[] = "bfloat16";
ALNICO_INLINE Vec dot(Vec sums, Words a, Words b) {
  return vbfdotq_f32(sums, vreinterpretq_bf16_u32(a), vreinterpretq_bf16_u32(b));
}
#else
// As x86's VDPBF16PS is defined, except that it also takes subnormal numbers for 0.
constexpr char kName[] = "emulated bfloat16";
ALNICO_INLINE Vec dot(Vec sums, Words a, Words b) {
  return fma(Vec(a << 16), Vec(b << 16), fma(Vec(a & kHighHalf), Vec(b & kHighHalf), sums));
}
#endif

ALNICO_INLINE Vec add_pair_product(const float* a, Vec b, Vec sums) {
  uint32_t pair;
  __builtin_memcpy(&pair, a, sizeof pair);
  return dot(sums, Words{} + pair, Words(b));
}

// The bfloat16 is the high half of each lane.
ALNICO_INLINE Words rounded(Vec x) {
  constexpr uint32_t kQuiet = 1 << 22;
  const auto word = Words(x);
  return x == x ? word + 0x7fff + (word >> 16 & 1) : word | kQuiet;
}

template <int... I>
ALNICO_INLINE Vec paired(Words a, Words b, LaneList<I...>) {
  return Vec(__builtin_shufflevector(a, b, (2 * I)...) >> 16 |
             (__builtin_shufflevector(a, b, (2 * I + 1)...) & kHighHalf));
}

[[gnu::flatten]] void round_row(float* pairs, const float* x, int64_t length) {
  for (int64_t i = 0; i < length; i += 2 * kLanes) {
    const int64_t left = length - i;
    prefetch_ahead(x + i), prefetch_ahead(x + i + kLanes);
    const Vec first = load(x + i, left),
              second = left > kLanes ? load(x + i + kLanes, left - kLanes) : Vec{};
    store(pairs + i / 2, paired(rounded(first), rounded(second), kLaneList), (left + 1) / 2);
  }
}

[[gnu::flatten]] void round_rows(float* pairs, const float* first, const float* second,
                                 int64_t length) {
  for_each_vector(length, [&](int64_t i, int64_t lanes) {
    const Words high = second ? rounded(load(second + i, lanes)) & kHighHalf : Words{};
    store(pairs + i, Vec(rounded(load(first + i, lanes)) >> 16 | high), lanes);
  });
}

}  // namespace

extern constinit const Bf16Kernels ALNICO_SIMD_TABLE = {kName, gemm<add_pair_product>, round_row,
                                                        round_rows};

}  // namespace alnico::cpu
