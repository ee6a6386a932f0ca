// Reading and writing by index.
#pragma once

#include "combine.cuh"
#include "faults.cuh"
#include "geometry.cuh"

// `locate` gives the offsets in x, apart from the indexed axis, and in the indices.
template <class T, class Locator>
void gather(Line<const T> x, Index size, const int64* indices, T* out, Locator locate,
            Fault* fault) {
  const Count i = thread_index();
  const auto at = locate(i);
  const int64 index = checked(indices[at[1]], size, fault);
  out[i] = index == kOutOfRange ? T{} : (x + at[0])[index];
}

// One that is out of range becomes 0, so that later kernels stay in bounds.
inline void wrap_indices(const int64* indices, Index size, int64* out, Fault* fault) {
  out[thread_index()] = max(checked(indices[thread_index()], size, fault), 0ll);
}

// A thread takes one line along the axis, and of its targets those whose index is `share` modulo
// `shares`. It meets their values in order, so duplicates need no atomics and give the CPU's
// results. The locator gives the offsets in the target, the indices, the values and what is saved.
struct ScatterShape {
  Count lines;
  Index length, size;  // Of the indices and of the target, along the axis.
  Index shares;        // A power of two.

  bool is_own(int64 index) const {
    return index != kOutOfRange && (index & (shares - 1)) == thread_index() / lines;
  }
};

// `saved` receives the elements that are replaced, unless it is null.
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

// The first position at which rising `ends` exceed `value`.
inline Index first_beyond(const int64* ends, Index count, int64 value) {
  Index low = 0, high = count - 1;
  while (low < high) {
    const Index middle = low + (high - low) / 2;
    if (ends[middle] <= value) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// Writes the coordinates of that position, for the value of this thread.
template <int kRank>
void locate_run(const int64* ends, Index count, const Index (&shape)[kRank], int64* out) {
  const Count i = thread_index();
  Index position = first_beyond(ends, count, i);
  for (int axis = kRank - 1; axis >= 0; --axis) {
    out[i * kRank + axis] = position % shape[axis];
    position /= shape[axis];
  }
}

// Those of a sparse matrix must rise from 0 to its number of entries.
inline void check_offsets(const int64* offsets, Index rows, Index entries, Fault* fault) {
  const Count i = thread_index();
  const bool rises = i == 0 ? offsets[0] == 0 : offsets[i] >= offsets[i - 1];
  if (!rises || (i == rows && offsets[i] != entries)) report(fault, kBadOffsets, 0, entries);
}
