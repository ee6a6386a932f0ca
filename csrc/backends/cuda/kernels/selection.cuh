// The first few of a long line's elements in some order. They lie in the groups of neighbours whose
// own first elements come first, so only those groups need sorting.
#pragma once

#include "sort.cuh"

struct Groups {
  Index length;       // Of a line.
  Count count, size;  // In a line, and of a group.
  Count chosen;       // How many groups of each line, and how many elements in the end.

  // Where a line has an element of its chosen groups. The last group may reach beyond the line.
  Index position(const int64* numbers, Count line, Count candidate) const {
    return numbers[line * chosen + candidate / size] * size + candidate % size;
  }
};

// A warp finds the lowest rank in each group.
template <class Order, class T, class Rank>
void rank_groups(const T* x, Groups groups, Rank* out) {
  const Count group = thread_index() / kWarpSize;
  const T* const line = x + group / groups.count * groups.length;
  const Index start = group % groups.count * groups.size,
              end = min(start + Index(groups.size), groups.length);
  Rank lowest = ~Rank(0);
  for (Index at = start + threadIdx.x % kWarpSize; at < end; at += kWarpSize)
    lowest = min(lowest, Order::rank(line[at]));
  lowest = across_warp(lowest, [](Rank a, Rank b) { return min(a, b); });
  if (threadIdx.x % kWarpSize == 0) out[group] = lowest;
}

template <class Order, class T, class Rank>
void rank_candidates(const T* x, const int64* numbers, Groups groups, Rank* out) {
  const Count candidates = groups.chosen * groups.size, line = thread_index() / candidates;
  const Index at = groups.position(numbers, line, thread_index() % candidates);
  out[thread_index()] = at < groups.length ? Order::rank(x[line * groups.length + at]) : ~Rank(0);
}

// `sorted` has the candidates' numbers in order.
inline void locate_winners(const int64* sorted, const int64* numbers, Groups groups, int64* out) {
  const Count line = thread_index() / groups.chosen, place = thread_index() % groups.chosen;
  out[thread_index()] =
      groups.position(numbers, line, sorted[line * groups.chosen * groups.size + place]);
}
