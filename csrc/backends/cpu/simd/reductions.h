// Reducing and searching contiguous rows of any real type.
#pragma once

#include "backends/cpu/simd/vector.h"

namespace alnico::cpu {
namespace {

template <class T>
struct Row {
  typedef T Vector __attribute__((vector_size(sizeof(Vec))));
  static constexpr int kWidth = sizeof(Vec) / sizeof(T);

  ALNICO_INLINE static Vector load(const T* p) {
    Vector x;
    __builtin_memcpy(&x, p, sizeof x);
    return x;
  }

  template <int... I>
  ALNICO_INLINE static Vector numbers(LaneList<I...>) {
    return Vector{I...};
  }
};

// Each combines vectors, or single elements. An extreme may take an element twice.
struct Total {
  static constexpr bool kIsExtreme = false;
  static constexpr int kIdentity = 0;
  ALNICO_INLINE static auto combine(auto a, auto b) { return a + b; }
};
struct Product {
  static constexpr bool kIsExtreme = false;
  static constexpr int kIdentity = 1;
  ALNICO_INLINE static auto combine(auto a, auto b) { return a * b; }
};
struct Largest {
  static constexpr bool kIsExtreme = true;
  ALNICO_INLINE static auto combine(auto a, auto b) { return b != b ? b : b > a ? b : a; }
};
struct Smallest {
  static constexpr bool kIsExtreme = true;
  ALNICO_INLINE static auto combine(auto a, auto b) { return b != b ? b : b < a ? b : a; }
};

template <class How, int Width, int Distance = Width / 2>
ALNICO_INLINE auto combine_lanes(auto x) {
  x = How::combine(x, swap_lanes<Distance>(x, lane_list<Width>()));
  if constexpr (Distance > 1) {
    return combine_lanes<How, Width, Distance / 2>(x);
  } else {
    return x[0];
  }
}

template <class How, class T>
ALNICO_INLINE T reduce_row(const T* x, int64_t length) {
  using Vector = typename Row<T>::Vector;
  // Independent chains hide the latency, and keep each partial sum short.
  constexpr int kWidth = Row<T>::kWidth, kChains = 8;
  if (length < kWidth) {
    T result = x[0];
    for (int64_t i = 1; i < length; ++i) result = How::combine(result, x[i]);
    return result;
  }
  Vector total = Row<T>::load(x);
  int64_t i = kWidth;
  if (length >= kChains * kWidth) {
    Vector chains[kChains];
    ALNICO_UNROLL
    for (int c = 0; c < kChains; ++c) chains[c] = Row<T>::load(x + c * kWidth);
    for (i = kChains * kWidth; i + kChains * kWidth <= length; i += kChains * kWidth) {
      ALNICO_UNROLL
      for (int c = 0; c < kChains; ++c) {
        if (c * sizeof(Vector) % 64 == 0) prefetch_ahead(x + i + c * kWidth);
        chains[c] = How::combine(chains[c], Row<T>::load(x + i + c * kWidth));
      }
    }
    ALNICO_UNROLL
    for (int c = kChains - 1; c > 0; --c)
      chains[c & (c - 1)] = How::combine(chains[c & (c - 1)], chains[c]);
    total = chains[0];
  }
  for (; i + kWidth <= length; i += kWidth) total = How::combine(total, Row<T>::load(x + i));
  if (i < length) {  // The last vector overlaps the one before.
    Vector last = Row<T>::load(x + length - kWidth);
    if constexpr (!How::kIsExtreme) {
      const T repeated = kWidth - (length - i);
      last = Row<T>::numbers(lane_list<kWidth>()) < repeated ? Vector{} + How::kIdentity : last;
    }
    total = How::combine(total, last);
  }
  return combine_lanes<How, kWidth>(total);
}

template <class How, class T>
[[gnu::flatten, gnu::noinline]] void reduce_rows(void* out, const void* in, int64_t rows,
                                                 int64_t length) {
  for (int64_t r = 0; r < rows; ++r)
    static_cast<T*>(out)[r] = reduce_row<How>(static_cast<const T*>(in) + r * length, length);
}

// The position of the first element that is `sought`, or NaN. There is one.
template <class T>
ALNICO_INLINE int64_t find(const T* x, int64_t length, T sought) {
  int64_t i = 0;
  for (; i + Row<T>::kWidth <= length; i += Row<T>::kWidth) {
    const auto part = Row<T>::load(x + i);
    if (any_lane((part == sought) | (part != part))) break;
  }
  while (x[i] != sought && x[i] == x[i]) ++i;
  return i;
}

// The reduction finds the first block that holds the extreme, and only that is searched.
template <class How, class T>
void locate_extremes(void* out, const void* in, int64_t rows, int64_t length) {
  constexpr int64_t kBlock = 64 * Row<T>::kWidth;
  for (int64_t r = 0; r < rows; ++r) {
    const T* const row = static_cast<const T*>(in) + r * length;
    int64_t start = 0;
    T best = row[0];
    for (int64_t i = 0; i < length && best == best; i += kBlock) {
      T extreme;
      reduce_rows<How, T>(&extreme, row + i, 1, length - i < kBlock ? length - i : kBlock);
      if (How::combine(best, extreme) == best) continue;
      start = i;
      best = extreme;
    }
    static_cast<int64_t*>(out)[r] = start + find(row + start, length - start, best);
  }
}

}  // namespace
}  // namespace alnico::cpu
