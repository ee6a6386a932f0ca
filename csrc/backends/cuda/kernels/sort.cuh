// A stable merge sort of row-major lines. In each pass, every element finds its own place.
#pragma once

#include "geometry.cuh"

// A strict order in which all NaNs are equal.
template <bool kDescending, bool kNanFirst>
struct Order {
  template <class T>
  static bool precedes(T p, T q) {
    const auto a = wide(p), b = wide(q);
    const bool by_nan = kNanFirst ? a != a && b == b : a == a && b != b;
    return (kDescending ? a > b : a < b) || by_nan;
  }

  // The first place in sorted[low, high) for `key`: before its equals, or after them.
  template <class T>
  static Index search(const T* sorted, Index low, Index high, T key, bool after_equals) {
    while (low < high) {
      const Index middle = low + (high - low) / 2;
      if (after_equals ? !precedes(key, sorted[middle]) : precedes(sorted[middle], key)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
};

// The first pass sorts short runs, by counting the elements that precede each.
template <class Order, class T>
void sort_runs(const T* x, Index length, Index run, T* keys, int64* positions) {
  const Index at = thread_index() % Count(length), start = thread_index() - at;
  const T *line = x + start, key = line[at];
  Index place = at / run * run;
  for (Index k = place, end = min(k + run, length); k < end; ++k)
    place += k < at ? !Order::precedes(key, line[k]) : Order::precedes(line[k], key);
  keys[start + place] = key;
  positions[start + place] = at;
}

// Each later pass merges neighbouring runs.
template <class Order, class T>
void merge_runs(const T* x, const int64* origins, Index length, Index run, T* keys,
                int64* positions) {
  const Index at = thread_index() % Count(length), start = thread_index() - at;
  const T *line = x + start, key = line[at];
  const Index own = at / run * run, other = min((at / run ^ 1) * run, length);
  const Index rank_in_other =
      Order::search(line, other, min(other + run, length), key, other < own) - other;
  const Index place = min(own, other) + (at - own) + rank_in_other;
  keys[start + place] = key;
  positions[start + place] = origins[start + at];
}
