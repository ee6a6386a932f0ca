// What a kernel knows of its threads and its operands. The generated source defines two integer
// types first: `Index` for offsets and `Count` for positions, in 32 bits wherever that is enough.
#pragma once

#include "prelude.cuh"

constexpr int kWarpSize = 32;
constexpr int kBlockThreads = 256;  // Unless a kernel says otherwise.
constexpr uint32 kWholeWarp = ~0u;

inline Count thread_index() { return blockIdx.x * Count(blockDim.x) + threadIdx.x; }

// From Hopper on, a kernel starts while the one before it is finishing, which hides the time of its
// launch. It must call this before it touches memory. The next kernel may then start in its turn.
inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Where one position lies in each of N operands. A *locator* is a function that gives these.
template <int N>
struct Offsets {
  Index of[N];
  Index operator[](int operand) const { return of[operand]; }
  Offsets operator+(Offsets other) const {
#pragma unroll
    for (int k = 0; k < N; ++k) other.of[k] += of[k];
    return other;
  }
};

// Elements that lie `step` apart.
template <class T>
struct Line {
  T* first;
  Index step;

  T& operator[](Index i) const { return first[i * step]; }
  Line operator+(Index offset) const { return {first + offset, step}; }
};

template <class T>
Line<T> line(T* first, Index step) {
  return {first, step};
}

// Every lane gets the combination of the values of its run of kLanes.
template <int kLanes, class T, class Combine>
T across_lanes(T x, Combine combine) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2)
    x = combine(x, __shfl_xor_sync(kWholeWarp, x, distance));
  return x;
}

template <class T, class Combine>
T across_warp(T x, Combine combine) {
  return across_lanes<kWarpSize>(x, combine);
}
