// Pooling, and the gradient of max pooling, over channels-last images. A thread takes N adjacent
// channels of one pixel.
#pragma once

#include "geometry.cuh"

struct PoolAxis {
  Index positions, kernel, stride, dilation, pad;
  Index size, step;  // Of the input.
};

// This thread's place among pixels whose axes have the lengths `length_of(axis)`.
template <int N, int kAxes>
struct Pixel {
  Index image, channel, at[kAxes];

  template <class LengthOf>
  Pixel(Count packs_per_pixel, LengthOf length_of) {
    Count rest = thread_index() / packs_per_pixel;
    channel = (thread_index() - rest * packs_per_pixel) * N;
#pragma unroll
    for (int a = kAxes - 1; a >= 0; --a) {
      at[a] = rest % Count(length_of(a));
      rest /= Count(length_of(a));
    }
    image = rest;
  }
};

// Calls f(offset) for the cells of one window that are not padding, in row-major order.
template <int kAxis = 0, int kAxes, class F>
void for_each_cell(const PoolAxis (&axes)[kAxes], const Index (&window)[kAxes], Index offset, F f) {
  if constexpr (kAxis == kAxes) {
    f(offset);
  } else {
    const PoolAxis& axis = axes[kAxis];
    for (Index cell = 0; cell < axis.kernel; ++cell) {
      const Index at = window[kAxis] * axis.stride - axis.pad + cell * axis.dilation;
      if (Count(at) < Count(axis.size))
        for_each_cell<kAxis + 1>(axes, window, offset + at * axis.step, f);
    }
  }
}

// Calls f(number) for the windows that hold one cell, in row-major order.
template <int kAxis = 0, int kAxes, class F>
void for_each_window(const PoolAxis (&axes)[kAxes], const Index (&cell)[kAxes], Index number, F f) {
  if constexpr (kAxis == kAxes) {
    f(number);
  } else {
    const PoolAxis& axis = axes[kAxis];
    const Index at = cell[kAxis] + axis.pad, reach = (axis.kernel - 1) * axis.dilation;
    const Index first = Count(max(at - reach + axis.stride - 1, Index(0))) / Count(axis.stride);
    for (Index window = first; window < axis.positions && window * axis.stride <= at; ++window) {
      if (axis.dilation == 1 || (at - window * axis.stride) % axis.dilation == 0)
        for_each_window<kAxis + 1>(axes, cell, number * axis.positions + window, f);
    }
  }
}

template <int N, class T, int kAxes>
void max_pool(const T* x, T* out, Count packs_per_pixel, Index image_step,
              const PoolAxis (&axes)[kAxes]) {
  const Pixel<N, kAxes> window(packs_per_pixel, [&](int a) { return axes[a].positions; });
  float peaks[N];
#pragma unroll
  for (int k = 0; k < N; ++k) peaks[k] = -INFINITY;
  for_each_cell(axes, window.at, window.image * image_step + window.channel, [&](Index offset) {
    const auto pack = load<N>(x + offset);
#pragma unroll
    for (int k = 0; k < N; ++k) peaks[k] = larger(peaks[k], wide(pack.at[k]));
  });
  Pack<T, N> results;
#pragma unroll
  for (int k = 0; k < N; ++k) results.at[k] = convert<T>(peaks[k]);
  store(out + thread_index() * N, results);
}

// The cells that count are those of the input, and along each axis of so much padding on each side.
template <int N, class T, int kAxes>
void avg_pool(const T* x, T* out, Count packs_per_pixel, Index image_step,
              const PoolAxis (&axes)[kAxes], const Index (&counted)[2 * kAxes]) {
  const Pixel<N, kAxes> window(packs_per_pixel, [&](int a) { return axes[a].positions; });
  float sums[N] = {};
  for_each_cell(axes, window.at, window.image * image_step + window.channel, [&](Index offset) {
    const auto pack = load<N>(x + offset);
#pragma unroll
    for (int k = 0; k < N; ++k) sums[k] += wide(pack.at[k]);
  });
  Index count = 1;
#pragma unroll
  for (int a = 0; a < kAxes; ++a) {
    Index along = 0, at = window.at[a] * axes[a].stride - axes[a].pad;
    for (Index cell = 0; cell < axes[a].kernel; ++cell, at += axes[a].dilation)
      along += at >= -counted[a] && at < axes[a].size + counted[kAxes + a];
    count *= along;
  }
  Pack<T, N> results;
#pragma unroll
  for (int k = 0; k < N; ++k) results.at[k] = convert<T>(sums[k] / count);
  store(out + thread_index() * N, results);
}

constexpr int kNoWinner = -1;

// For each window, the offset of the pack with its first NaN, or else its first largest cell.
template <int N, class T, int kAxes>
void find_winners(const T* x, int* out, Count packs_per_pixel, Index image_step,
                  const PoolAxis (&axes)[kAxes]) {
  const Pixel<N, kAxes> window(packs_per_pixel, [&](int a) { return axes[a].positions; });
  float peaks[N] = {};
  Pack<int, N> winners;
#pragma unroll
  for (int k = 0; k < N; ++k) winners.at[k] = kNoWinner;
  for_each_cell(axes, window.at, window.image * image_step + window.channel, [&](Index offset) {
    const auto pack = load<N>(x + offset);
#pragma unroll
    for (int k = 0; k < N; ++k) {
      const float cell = wide(pack.at[k]);
      if (winners.at[k] != kNoWinner && (cell <= peaks[k] || peaks[k] != peaks[k])) continue;
      peaks[k] = cell;
      winners.at[k] = offset;
    }
  });
  store(out + thread_index() * N, winners);
}

// Each cell collects the cotangents of the windows that it has won.
template <int N, class T, int kAxes>
void max_pool_gradient(const int* winners, const T* cotangents, T* out, Count packs_per_pixel,
                       const PoolAxis (&axes)[kAxes]) {
  const Pixel<N, kAxes> cell(packs_per_pixel, [&](int a) { return axes[a].size; });
  const Index own = thread_index() * N;
  float sums[N] = {};
  for_each_window(axes, cell.at, cell.image, [&](Index window) {
    const Index at = window * packs_per_pixel * N + cell.channel;
    const auto won = load<N>(winners + at);
    const auto terms = load<N>(cotangents + at);
#pragma unroll
    for (int k = 0; k < N; ++k) sums[k] += won.at[k] == own ? wide(terms.at[k]) : 0;
  });
  Pack<T, N> results;
#pragma unroll
  for (int k = 0; k < N; ++k) results.at[k] = convert<T>(sums[k]);
  store(out + own, results);
}
