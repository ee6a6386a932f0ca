// Reading by index.
#pragma once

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
