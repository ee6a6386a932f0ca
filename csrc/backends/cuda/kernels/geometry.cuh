// What a kernel knows of its threads and its operands. The generated source defines two integer
// types first: `Index` for offsets and `Count` for positions, in 32 bits wherever that is enough.
#pragma once

#include "prelude.cuh"

constexpr int kWarpSize = 32;
constexpr int kBlockThreads = 256;  // Unless a kernel says otherwise.
constexpr uint32 kWholeWarp = ~0u;

inline Count thread_index() { return blockIdx.x * Count(blockDim.x) + threadIdx.x; }

// Calls f(k, position, is_real) for the N positions of thread i, of which those past the end repeat
// the last.
template <int N, class F>
void for_each_element(Count i, Count size, F f) {
#pragma unroll
  for (int k = 0; k < N; ++k) {
    const Count position = (i / kBlockThreads * N + k) * kBlockThreads + i % kBlockThreads;
    f(k, min(position, size - 1), position < size);
  }
}

// From Hopper on, a kernel starts while the one before it is finishing, which hides the time of its
// launch. It must call this before it touches memory. The next kernel may then start in its turn.
inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Gives rest % length, and leaves the quotient in `rest`. In 32 bits that is a multiplication by
// the low half of `reciprocal`, and a shift by the high half.
inline Index take_digit(Count& rest, Count length, int64 reciprocal) {
  const Count whole = rest;
  rest = sizeof(Count) == 4 ? Count(uint64(whole) * uint32(reciprocal) >> (reciprocal >> 32))
                            : whole / length;
  return whole - rest * length;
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
