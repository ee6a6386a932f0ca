// Max pooling over channels-last images. A thread takes N adjacent channels of one pixel.
#pragma once

#include "geometry.cuh"

struct PoolAxis {
  Index positions, kernel, stride, dilation, pad;
  Index size, step;  // Of the input.
};

// Raises `peaks` to the cells of the window from this axis inwards.
template <int kAxis, int kAxes, int N, class T>
void visit_window(const T* x, const PoolAxis (&axes)[kAxes], const Index (&starts)[kAxes],
                  float (&peaks)[N]) {
  if constexpr (kAxis == kAxes) {
    const auto pack = load<N>(x);
#pragma unroll
    for (int k = 0; k < N; ++k) peaks[k] = larger(peaks[k], wide(pack.at[k]));
  } else {
    const PoolAxis& axis = axes[kAxis];
    for (Index cell = 0; cell < axis.kernel; ++cell) {
      const Index at = starts[kAxis] + cell * axis.dilation;
      if (Count(at) < Count(axis.size))
        visit_window<kAxis + 1>(x + at * axis.step, axes, starts, peaks);
    }
  }
}

template <int N, class T, int kAxes>
void max_pool(const T* x, T* out, Count packs_per_pixel, Index image_step,
              const PoolAxis (&axes)[kAxes]) {
  const Count i = thread_index();
  Count rest = i / packs_per_pixel;
  const Index channel = (i - rest * packs_per_pixel) * N;
  Index starts[kAxes];
#pragma unroll
  for (int a = kAxes - 1; a >= 0; --a) {
    starts[a] = Index(rest % Count(axes[a].positions)) * axes[a].stride - axes[a].pad;
    rest /= Count(axes[a].positions);
  }

  float peaks[N];
#pragma unroll
  for (int k = 0; k < N; ++k) peaks[k] = -INFINITY;
  visit_window<0>(x + Index(rest) * image_step + channel, axes, starts, peaks);
  Pack<T, N> results;
#pragma unroll
  for (int k = 0; k < N; ++k) results.at[k] = convert<T>(peaks[k]);
  store(out + i * N, results);
}
