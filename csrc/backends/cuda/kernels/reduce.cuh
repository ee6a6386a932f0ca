#pragma once

#include "combine.cuh"
#include "geometry.cuh"

// Each of `count` results has `length` terms, which are cut into `parts`. A task is one part of one
// result, and `lanes` threads share it. Neighbouring threads read neighbouring memory: they are the
// lanes of one task if `kTermsAreInnermost`, and otherwise the same lane of several.
//
// `terms_of(result)` gives a function from a term's number to its value.
template <class Combine, bool kTermsAreInnermost, class T, class TermsOf>
void reduce(T* out, Count count, Count length, Count parts, Count part_length, int lanes,
            TermsOf terms_of) {
  const int tasks_per_block = kBlockThreads / lanes;
  const int lane = kTermsAreInnermost ? threadIdx.x % lanes : threadIdx.x / tasks_per_block;
  const int own_task = kTermsAreInnermost ? threadIdx.x / lanes : threadIdx.x % tasks_per_block;
  const Count task = blockIdx.x * Count(tasks_per_block) + own_task;
  const bool has_task = task < parts * count;

  // Each lane combines its share of the terms.
  T total = Combine::template identity<T>();
  if (has_task) {
    const Count part = task / count, end = min((part + 1) * part_length, length);
    const auto term = terms_of(task - part * count);
    for (Count k = part * part_length + lane; k < end; k += lanes)
      total = Combine()(total, T(term(k)));
  }

  // The upper half of the lanes hands its totals to the lower, until one is left.
  __shared__ T totals[kBlockThreads];
  const int lane_step = kTermsAreInnermost ? 1 : tasks_per_block;
  for (int half = lanes / 2; half > 0; half /= 2) {
    if (lane >= half && lane < 2 * half) totals[threadIdx.x] = total;
    __syncthreads();
    if (lane < half) total = Combine()(total, totals[threadIdx.x + half * lane_step]);
  }
  if (lane == 0 && has_task) out[task] = total;
}
