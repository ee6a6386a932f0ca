// Non-maximum suppression, with a block for each set of boxes.
#pragma once

#include "geometry.cuh"

template <class T>
struct Box {
  T low[2], high[2], area = 1;

  Box(const T* numbers, bool is_centered) {
    for (int axis = 0; axis < 2; ++axis) {
      const T p = numbers[axis], q = numbers[axis + 2];
      const T first = is_centered ? p - q / 2 : p, second = is_centered ? p + q / 2 : q;
      low[axis] = second < first ? second : first;
      high[axis] = first < second ? second : first;
      area *= high[axis] - low[axis];
    }
  }

  T intersection_over_union(const Box& other) const {
    T shared = 1;
    for (int axis = 0; axis < 2; ++axis)
      shared *=
          larger(smaller(high[axis], other.high[axis]) - larger(low[axis], other.low[axis]), T(0));
    return shared / (area + other.area - shared);
  }
};

// `scores` fall, and `positions` says where each came from.
template <class T>
void suppress(const T* boxes, const int64* classes, const T* scores, const int64* positions,
              bool* keeps, Index count, bool is_centered, T least_score, T most_overlap) {
  const Index start = blockIdx.x * count;
  const auto box_of_rank = [&](Index rank) { return start + Index(positions[start + rank]); };
  for (Index rank = threadIdx.x; rank < count; rank += blockDim.x)
    keeps[box_of_rank(rank)] = scores[start + rank] >= least_score;

  // Each box that is still kept strikes out the later ones that it overlaps.
  for (Index best = 0; best < count; ++best) {
    __syncthreads();
    const Index a = box_of_rank(best);
    if (!keeps[a]) continue;
    const Box<T> kept(boxes + 4 * a, is_centered);
    for (Index rank = best + 1 + threadIdx.x; rank < count; rank += blockDim.x) {
      const Index b = box_of_rank(rank);
      if (keeps[b] && classes[a] == classes[b] &&
          kept.intersection_over_union({boxes + 4 * b, is_centered}) > most_overlap)
        keeps[b] = false;
    }
  }
}
