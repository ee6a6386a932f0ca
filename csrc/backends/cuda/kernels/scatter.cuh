// Writing by index. Each target is written by one thread, which meets its values in order. So
// duplicates need no atomics, and give the CPU's results unless a run of them is very long.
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

template <class Combine, class T>
T combined(T total, Line<const T> values, const int64* origins, Index count) {
#pragma unroll 8
  for (Index k = 0; k < count; ++k) total = Combine()(total, values[origins[k]]);
  return total;
}

// So that no thread has to walk a long run alone, a line is cut into spans, and those that lie
// within one run are combined first. Their totals have the shape of the values, with a place for
// each span.
//
// The locator gives the offsets of a span in the sorted indices, the values and the totals.
template <class Combine, class T, class Locator>
void combine_spans(const int64* sorted, const int64* origins, Line<const T> values, T* totals,
                   Index span, Locator locate) {
  const auto at = locate(thread_index());
  if (sorted[at[0]] != sorted[at[0] + span - 1]) return;
  values = values + at[1];
  totals[at[2]] = combined<Combine>(values[origins[at[0]]], values, origins + at[0] + 1, span - 1);
}

// The last but one offset is that in `totals`, which may be null.
template <class Combine, class T, class Locator>
void scatter_sorted(Line<T> target, const int64* sorted, const int64* origins, Line<const T> values,
                    T* saved, Index length, Line<const T> totals, Index span, Locator locate) {
  const auto at = locate(thread_index());
  const Index place = at[5];
  sorted += at[1], origins += at[1], values = values + at[2];
  if (!starts_run(sorted, place)) return;
  // With its end known, a long run's loads need not wait for each other.
  const Index rest = length - place;
  Index beyond = 1;
  while (beyond < rest && sorted[beyond] == sorted[0]) beyond *= 2;
  const Index count =
      Order<false, false>::search(sorted, beyond / 2 + 1, min(beyond, rest), sorted[0], true);

  T& element = (target + at[0])[sorted[0]];
  T total = element;
  if (saved) saved[at[3]] = total;
  Index done = is_same<Combine, Replace> ? count - 1 : 0;
  if (totals.first && count >= 2 * span) {
    const Index first_span = (place + span - 1) / span, end_span = (place + count) / span;
    total = combined<Combine>(total, values, origins, first_span * span - place);
#pragma unroll 16
    for (Index k = first_span; k < end_span; ++k) total = Combine()(total, (totals + at[4])[k]);
    done = end_span * span - place;
  }
  element = combined<Combine>(total, values, origins + done, count - done);
}

template <class T, class Locator>
void undo_sorted_scatter(Line<T> target, const int64* sorted, const T* saved, Locator locate) {
  const auto at = locate(thread_index());
  if (starts_run(sorted + at[1], at[5])) (target + at[0])[sorted[at[1]]] = saved[at[3]];
}
