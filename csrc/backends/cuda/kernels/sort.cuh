// The order of elements, and what needs no more than comparing them.
#pragma once

#include "geometry.cuh"

template <int kBytes>
auto unsigned_of_size() {
  if constexpr (kBytes == 1) return uint8();
  if constexpr (kBytes == 2) return uint16();
  if constexpr (kBytes == 4) return uint32();
  if constexpr (kBytes == 8) return uint64();
}
template <int kBytes>
using Unsigned = decltype(unsigned_of_size<kBytes>());

// A strict order in which all NaNs are equal.
template <bool kDescending, bool kNanFirst>
struct Order {
  template <class T>
  static bool precedes(T p, T q) {
    const auto a = wide(p), b = wide(q);
    const bool by_nan = kNanFirst ? a != a && b == b : a == a && b != b;
    return (kDescending ? a > b : a < b) || by_nan;
  }

  // An unsigned integer that rises in this order.
  template <class T>
  static auto rank(T x) {
    using Word = decltype(wrapping(Unsigned<sizeof(T)>()));
    constexpr Word kSign = Word(1) << (8 * sizeof(T) - 1), kAll = kSign | (kSign - 1);
    Word bits = bit_cast<Unsigned<sizeof(T)>>(x);
    if constexpr (is_float<T> || is_half<T>) {
      if (wide(x) != wide(x)) return kNanFirst ? Word(0) : kAll;
      bits = bits > kSign ? bits ^ kAll : bits | kSign;  // -0 is like 0.
    } else if constexpr (!is_same<T, bool> && is_signed<T>) {
      bits ^= kSign;
    }
    return kDescending ? bits ^ kAll : bits;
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

// Sorts short lines, by counting the elements that precede each. `positions` may be nullptr.
template <class Order, class T, class Positions>
void sort_by_counting(const T* x, Index length, T* keys, Positions positions) {
  const Index at = thread_index() % Count(length), start = thread_index() - at;
  const T *line = x + start, key = line[at];
  Index place = 0;
  for (Index k = 0; k < length; ++k)
    place += k < at ? !Order::precedes(key, line[k]) : Order::precedes(line[k], key);
  keys[start + place] = key;
  if constexpr (!is_null<Positions>) positions[start + place] = at;
}
