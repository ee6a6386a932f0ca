// A few float32 rows times a matrix of any float type, which is read in place and only once.
#pragma once

#include "backends/cpu/simd/gemm.h"
#include "backends/cpu/simd/halves.h"

namespace alnico::cpu {
namespace {

// How far ahead of its reading a kernel fetches the matrix, which is mostly contiguous.
constexpr int64_t kPrefetchBytes = 4096, kCacheLine = 64;

// Fetches what lies that far beyond `bytes` from `first`.
ALNICO_INLINE void prefetch_beyond(const void* first, int64_t bytes) {
  ALNICO_UNROLL
  for (int64_t i = 0; i < bytes; i += kCacheLine)
    __builtin_prefetch(
        reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(first) + kPrefetchBytes + i), 0, 2);
}

template <int Distance, int... I>
ALNICO_INLINE Vec fold_pair(Vec a, Vec b, LaneList<I...>) {
  return __builtin_shufflevector(a, b, (I & Distance ? kLanes + I : I)...) +
         __builtin_shufflevector(a, b, (I & Distance ? kLanes + (I ^ Distance) : I ^ Distance)...);
}

// The sums of four vectors' lanes, in the first four lanes.
ALNICO_INLINE Vec four_sums(Vec a, Vec b, Vec c, Vec d) {
  Vec x = fold_pair<2>(fold_pair<1>(a, b, kLaneList), fold_pair<1>(c, d, kLaneList), kLaneList);
  if constexpr (kLanes > 4) x += swap_lanes<4 % kLanes>(x, kLaneList);
  if constexpr (kLanes > 8) x += swap_lanes<8 % kLanes>(x, kLaneList);
  return x;
}

// out[r][j] = x[r] . matrix[j], for four rows of the matrix at a time.
template <class T, int Rows = kFewRowsTile>
[[gnu::flatten]] void dot_few_rows(const FewRows& shared) {
  if constexpr (Rows > 1) {
    if (shared.rows < Rows) return dot_few_rows<T, Rows - 1>(shared);
  }
  const FewRows p = shared;  // A copy, which the stores cannot alias.
  for (int64_t j = 0; j < p.count; j += 4) {
    const T* lines[4];
    ALNICO_UNROLL
    for (int i = 0; i < 4; ++i)
      lines[i] = static_cast<const T*>(p.matrix) + (j + i < p.count ? j + i : j) * p.stride;
    Vec sums[Rows][4] = {};
    for_each_vector(p.length, [&](int64_t k, int64_t lanes) {
      prefetch_beyond(lines[0] + 4 * k + 4 * p.stride, 4 * kLanes * sizeof(T));
      ALNICO_UNROLL
      for (int i = 0; i < 4; ++i) {
        const Vec line = load(lines[i] + k, lanes);
        ALNICO_UNROLL
        for (int r = 0; r < Rows; ++r)
          sums[r][i] = fma(line, load(p.x + r * p.x_stride + k, lanes), sums[r][i]);
      }
    });
    ALNICO_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Vec totals = four_sums(sums[r][0], sums[r][1], sums[r][2], sums[r][3]);
      float* const out = p.out + r * p.out_stride + j;
      p.count - j >= 4 ? store(out, totals, 4) : store(out, totals, p.count - j);
    }
  }
}

// out[r] = the sum of x[r][j] * matrix[j], for one panel of columns at a time.
template <class T, int Rows = kFewRowsTile>
[[gnu::flatten]] void mix_few_rows(const FewRows& shared) {
  if constexpr (Rows > 1) {
    if (shared.rows < Rows) return mix_few_rows<T, Rows - 1>(shared);
  }
  const FewRows p = shared;
  const auto run = [&]<int Vectors>(int64_t left, int64_t last_lanes) {
    const auto lanes = [&](int v) { return v + 1 < Vectors ? kLanes : last_lanes; };
    Vec sums[Rows][Vectors] = {};
    for (int64_t j = 0; j < p.count; ++j) {
      const T* line = static_cast<const T*>(p.matrix) + j * p.stride + left;
      prefetch_beyond(line, Vectors * kLanes * sizeof(T));
      for_each_sum<Rows, Vectors>([&](int r, int v) {
        sums[r][v] = fma(load(line + v * kLanes, lanes(v)), p.x[r * p.x_stride + j], sums[r][v]);
      });
    }
    for_each_sum<Rows, Vectors>([&](int r, int v) {
      store(p.out + r * p.out_stride + left + v * kLanes, sums[r][v], lanes(v));
    });
  };
  int64_t left = 0;
  for (; left + kPanelVectors * kLanes <= p.length; left += kPanelVectors * kLanes)
    run.template operator()<kPanelVectors>(left, kLanes);
  for (; left < p.length; left += kLanes) run.template operator()<1>(left, p.length - left);
}

template <class T>
constexpr StoredFloats stored_floats() {
  return {widen<T>, dot_few_rows<T>, mix_few_rows<T>};
}

}  // namespace
}  // namespace alnico::cpu
