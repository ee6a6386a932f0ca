// A bitonic sorting network for integers.
//
// The keys form a matrix with one vector in each row, and are sorted down one column after another.
// All but a few of the network's stages then compare whole rows, and need no shuffles.
#pragma once

#include "backends/cpu/simd/vector.h"

namespace alnico::cpu {
namespace {

template <class Key>
class SortingNetwork {
 public:
  static void sort(Key* out, Key* keys, int64_t count) {
    Row* rows = reinterpret_cast<Row*>(keys);
    const int64_t height = count / kWidth;
    sort_columns(rows, height, 1);
    merge_lanes<2>(rows, height);
    const int64_t block = height < 16 ? height : 16;
    for (int64_t top = 0; top < height; top += block) {
      for (int lane = 0; lane < kWidth; ++lane) {
        for (int64_t i = top; i < top + block; ++i)
          out[lane * height + i] = keys[i * kWidth + lane];
      }
    }
  }

 private:
  typedef Key Row __attribute__((vector_size(sizeof(Vec)), aligned(sizeof(Key)), may_alias));
  static constexpr int kWidth = sizeof(Vec) / sizeof(Key);
  static constexpr int kHeld = 4 * kPanelVectors;  // Rows that fit in half of the registers.

  ALNICO_INLINE static void order(Row& low, Row& high) {
    const Row a = low, b = high;
    low = a < b ? a : b;
    high = a < b ? b : a;
  }

  // The first log2(Count) stages of a merge, on rows that lie `stride` apart.
  template <int Count>
  static void merge_pass(Row* first, int64_t stride, int64_t repeats, int64_t step) {
    for (int64_t repeat = 0; repeat < repeats; ++repeat, first += step) {
      Row held[Count];
      ALNICO_UNROLL
      for (int i = 0; i < Count; ++i) held[i] = first[i * stride];
      ALNICO_UNROLL
      for (int stage = __builtin_ctz(Count) - 1; stage >= 0; --stage) {
        ALNICO_UNROLL
        for (int i = 0; i < Count; ++i) {
          if (!(i >> stage & 1)) order(held[i], held[i + (1 << stage)]);
        }
      }
      ALNICO_UNROLL
      for (int i = 0; i < Count; ++i) first[i * stride] = held[i];
    }
  }

  // Sorts columns that rise and then fall. A `step` of -1 walks the rows backwards.
  template <int Count = kHeld>
  static void merge_columns(Row* first, int64_t height, int64_t step) {
    if constexpr (Count > 2) {
      // A short pass goes first, so that the many small ones at the end are all full.
      const int spare_stages = __builtin_ctzll(height) - __builtin_ctz(Count);
      if (spare_stages % __builtin_ctz(kHeld) != 0)
        return merge_columns<Count / 2>(first, height, step);
    }
    const int64_t part = height / Count;
    merge_pass<Count>(first, part * step, part, step);
    for (int i = 0; i < Count && part > 1; ++i) merge_columns(first + i * part * step, part, step);
  }

  // Sorts each column on its own.
  static void sort_columns(Row* first, int64_t height, int64_t step) {
    if (height == kHeld) return sort_held(first, step);
    if (height > 2) {
      sort_columns(first, height / 2, step);
      sort_columns(first + (height - 1) * step, height / 2, -step);
    }
    merge_columns(first, height, step);
  }

  static void sort_held(Row* first, int64_t step) {
    Row held[kHeld];
    ALNICO_UNROLL
    for (int i = 0; i < kHeld; ++i) held[i] = first[i * step];
    ALNICO_UNROLL
    for (int level = 0; level < __builtin_ctz(kHeld); ++level) {
      ALNICO_UNROLL
      for (int stage = level; stage >= 0; --stage) {
        const int partner = stage == level ? (2 << level) - 1 : 1 << stage;
        ALNICO_UNROLL
        for (int i = 0; i < kHeld; ++i) {
          if (!(i >> stage & 1)) order(held[i], held[i ^ partner]);
        }
      }
    }
    ALNICO_UNROLL
    for (int i = 0; i < kHeld; ++i) first[i * step] = held[i];
  }

  // Compares lane i of `x` with lane i ^ Flip of `y`, and keeps the smaller in the lower lane.
  template <int Flip, int... I>
  ALNICO_INLINE static Row exchange(Row x, Row y, LaneList<I...>) {
    y = __builtin_shufflevector(y, y, (I ^ Flip)...);
    order(x, y);
    return __builtin_shufflevector(x, y, (I < (I ^ Flip) ? I : I + kWidth)...);
  }

  template <int Distance>
  ALNICO_INLINE static Row order_lanes(Row x) {
    if constexpr (Distance == 0) {
      return x;
    } else {
      return order_lanes<Distance / 2>(exchange<Distance>(x, x, lane_list<kWidth>()));
    }
  }

  // Merges sorted runs of Lanes / 2 columns in pairs, and so on until one run is left.
  template <int Lanes>
  static void merge_lanes(Row* rows, int64_t height) {
    for (Row *top = rows, *bottom = rows + height - 1; top < bottom; ++top, --bottom) {
      const Row a = *top, b = *bottom;
      *top = order_lanes<Lanes / 4>(exchange<Lanes - 1>(a, b, lane_list<kWidth>()));
      *bottom = order_lanes<Lanes / 4>(exchange<Lanes - 1>(b, a, lane_list<kWidth>()));
    }
    merge_columns(rows, height, 1);
    if constexpr (Lanes < kWidth) merge_lanes<Lanes * 2>(rows, height);
  }
};

}  // namespace
}  // namespace alnico::cpu
