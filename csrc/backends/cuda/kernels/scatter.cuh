// Writing by index. Each target is written by one thread, which meets its values in order. So
// duplicates need no atomics, and give the CPU's results.
//
// The locators give the offsets in the target, the indices, the values and what is saved. That
// receives the elements that are replaced, unless it is null.
#pragma once

#include "combine.cuh"
#include "faults.cuh"
#include "sort.cuh"

// For short lines of indices. A thread reads a whole line along the axis, and takes the targets
// whose index is its share modulo `shares`.
struct ScatterShape {
  Count lines;
  Index length, size;  // Of the indices and of the target, along the axis.
  Index shares;        // A power of two.

  bool is_own(int64 index) const {
    return index != kOutOfRange && (index & (shares - 1)) == thread_index() / lines;
  }
};

template <class Combine, class T, class Locator>
void scatter(Line<T> target, Line<const int64> indices, Line<const T> values, Line<T> saved,
             ScatterShape shape, Locator locate, Fault* fault) {
  const auto at = locate(thread_index() % shape.lines);
  for (Index k = 0; k < shape.length; ++k) {
    const int64 index = checked((indices + at[1])[k], shape.size, fault);
    if (!shape.is_own(index)) continue;
    T& element = (target + at[0])[index];
    if (saved.first) (saved + at[3])[k] = element;
    element = Combine()(element, (values + at[2])[k]);
  }
}

// It goes backwards, so that of duplicates the oldest element is written last.
template <class T, class Locator>
void undo_scatter(Line<T> target, Line<const int64> indices, Line<const T> saved,
                  ScatterShape shape, Locator locate) {
  const auto at = locate(thread_index() % shape.lines);
  for (Index k = shape.length - 1; k >= 0; --k) {
    const int64 index = wrapped((indices + at[1])[k], shape.size);
    if (shape.is_own(index)) (target + at[0])[index] = (saved + at[3])[k];
  }
}

// For long lines, whose indices have been sorted. There is a thread for each, and the first of each
// run of equal ones does its work. The locator's last offset is the thread's place in its line.
inline bool starts_run(const int64* sorted, Index place) {
  return place == 0 || sorted[-1] != sorted[0];
}

template <class Combine, class T, class Locator>
void scatter_sorted(Line<T> target, const int64* sorted, const int64* origins, Line<const T> values,
                    T* saved, Index length, Locator locate) {
  const auto at = locate(thread_index());
  sorted += at[1];
  if (!starts_run(sorted, at[4])) return;
  // With its end known, a long run's loads need not wait for each other.
  const Index rest = length - at[4];
  Index beyond = 1;
  while (beyond < rest && sorted[beyond] == sorted[0]) beyond *= 2;
  const Index count =
      Order<false, false>::search(sorted, beyond / 2 + 1, min(beyond, rest), sorted[0], true);

  T& element = (target + at[0])[sorted[0]];
  T total = element;
  if (saved) saved[at[3]] = total;
#pragma unroll 8
  for (Index k = is_same<Combine, Replace> ? count - 1 : 0; k < count; ++k)
    total = Combine()(total, (values + at[2])[origins[at[1] + k]]);
  element = total;
}

template <class T, class Locator>
void undo_sorted_scatter(Line<T> target, const int64* sorted, const T* saved, Locator locate) {
  const auto at = locate(thread_index());
  if (starts_run(sorted + at[1], at[4])) (target + at[0])[sorted[at[1]]] = saved[at[3]];
}
