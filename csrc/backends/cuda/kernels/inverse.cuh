// Gauss-Jordan elimination in place, with partial pivoting.
#pragma once

#include "faults.cuh"
#include "geometry.cuh"

// The row from k on whose element in column k is largest, or the first of those. A NaN wins.
template <class T>
Index find_pivot(const T* a, Index n, Index k) {
  __shared__ double sizes[kBlockThreads];
  __shared__ Index places[kBlockThreads];
  const Index t = threadIdx.x;
  double largest = -1;
  Index best = k;
  const auto offer = [&](double size, Index row) {
    if (size < largest || (size == largest && row >= best)) return;
    largest = size;
    best = row;
  };
  for (Index row = k + t; row < n; row += kBlockThreads) {
    const complex128 z = a[row * n + k];
    offer(z != z ? INFINITY : hypot(z.real, z.imag), row);
  }
  for (int half = kBlockThreads / 2;; half /= 2) {
    sizes[t] = largest;
    places[t] = best;
    __syncthreads();
    if (half == 0) return places[0];
    if (t < half) offer(sizes[t + half], places[t + half]);
    __syncthreads();
  }
}

// One block brings the pivot's row up and scales it, and moves column k to `factors`.
template <class T>
void choose_row(T* a, T* factors, int64* rows, Index n, Index k, Fault* fault) {
  const Index t = threadIdx.x, best = find_pivot(a, n, k);
  const T pivot = a[best * n + k];
  if (t == 0 && pivot == T(0)) report(fault, kSingular);
  __syncthreads();
  for (Index j = t; j < n; j += kBlockThreads) {
    const T chosen = j == k ? T(1) : a[best * n + j];
    a[best * n + j] = a[k * n + j];
    a[k * n + j] = chosen / pivot;
    if (k == 0) rows[j] = j;
  }
  __syncthreads();
  for (Index row = t; row < n; row += kBlockThreads) {
    if (row == k) continue;
    factors[row] = a[row * n + k];
    a[row * n + k] = 0;
  }
  if (t == 0) {
    const int64 held = rows[k];
    rows[k] = rows[best];
    rows[best] = held;
  }
}

// Each column has two phases: `choose_row`, and then all of a matrix's `blocks` take that row off
// the others. Several phases can share a launch only if one block has the whole matrix.
template <class T>
void eliminate(T* matrices, T* all_factors, int64* all_rows, Index n, Index blocks, Index round,
               Index phases, Fault* fault) {
  const Index matrix = blockIdx.x / blocks, block = blockIdx.x % blocks;
  T *a = matrices + matrix * n * n, *factors = all_factors + matrix * n;
  for (Index phase = round * phases; phase < (round + 1) * phases; ++phase) {
    const Index k = phase / 2;
    if (phase % 2 == 1) {
      for (Index at = block * kBlockThreads + threadIdx.x; at < n * n;
           at += blocks * kBlockThreads) {
        if (at / n != k) a[at] = a[at] - factors[at / n] * a[k * n + at % n];
      }
    } else if (block == 0) {
      choose_row(a, factors, all_rows + matrix * n, n, k, fault);
    }
    __syncthreads();
  }
}

// The exchanges of rows come back as exchanges of columns.
template <class T, class Result>
void restore_columns(const T* matrices, const int64* rows, Index n, Result* out) {
  const Index i = thread_index(), column = i % n, matrix = i / n / n;
  out[i - column + rows[matrix * n + column]] = convert<Result>(matrices[i]);
}
