// Convolution of each channel with a filter of its own, over channels-last images. A thread takes N
// adjacent channels of kOutputs neighbouring pixels, which share most of their inputs.
#pragma once

#include "geometry.cuh"

template <int N, int kOutputs, int kFilterWidth, int kStride, int kDilation>
struct DepthwiseShape {
  Count packs, runs, rows;  // Of the result: across the channels, along a row, and down an image.
  Index columns;
  Index height, width;  // Of the input.
  Index top_pad, left_pad, filter_height, stride_down, dilation_down;
  Index filter_row_step, filter_column_step;

  // A thread's pixels. `first` is the offset of the first in the result.
  struct Run {
    Index image, row, column, channel, first;
  };

  Index channels() const { return packs * N; }

  Run find_run(Count number, Count pack) const {
    const Count row = number / runs, image = row / rows;
    const Index column = (number - row * runs) * kOutputs, channel = pack * N;
    return {Index(image), Index(row - image * rows), column, channel,
            (Index(row) * columns + column) * channels() + channel};
  }

  // Calls f(j, across, k, input) for what one row of the filter meets: `j` counts the run's pixels,
  // `across` the taps, and `k` the channels. It skips a row of padding.
  template <class T, class F>
  void for_each_input(const T* x, Run run, Index down, F f) const {
    constexpr int kSpan = (kOutputs - 1) * kStride + (kFilterWidth - 1) * kDilation + 1;
    const Index y = run.row * stride_down - top_pad + down * dilation_down,
                left = run.column * kStride - left_pad;
    if (Count(y) >= Count(height)) return;
    const T* const line = x + (run.image * height + y) * width * channels() + run.channel;
    Pack<T, N> pixels[kSpan];
#pragma unroll
    for (int j = 0; j < kSpan; ++j) {
      const bool is_inside = Count(left + j) < Count(width);
      pixels[j] = is_inside ? load<N>(line + (left + j) * channels()) : Pack<T, N>{};
    }
#pragma unroll
    for (int across = 0; across < kFilterWidth; ++across) {
#pragma unroll
      for (int i = 0; i < kOutputs * N; ++i)
        f(i / N, across, i % N, wide(pixels[i / N * kStride + across * kDilation].at[i % N]));
    }
  }
};

// `bias` and `residual` may be nullptr.
template <bool kHasRelu, int N, int kOutputs, int kFilterWidth, int kStride, int kDilation, class T,
          class Bias, class Residual>
void depthwise(const T* x, const T* filter, Bias bias, Residual residual, T* out,
               DepthwiseShape<N, kOutputs, kFilterWidth, kStride, kDilation> shape) {
  const auto run = shape.find_run(thread_index() / shape.packs, thread_index() % shape.packs);
  float sums[kOutputs][N] = {};
  for (Index down = 0; down < shape.filter_height; ++down) {
    const T* const taps = filter + down * shape.filter_row_step + run.channel;
    Pack<T, N> weights[kFilterWidth];
#pragma unroll
    for (int across = 0; across < kFilterWidth; ++across)
      weights[across] = load<N>(taps + across * shape.filter_column_step);
    shape.for_each_input(x, run, down, [&](int j, int across, int k, float input) {
      sums[j][k] = fmaf(input, wide(weights[across].at[k]), sums[j][k]);
    });
  }

#pragma unroll
  for (int j = 0; j < kOutputs; ++j) {
    if (run.column + j >= shape.columns) break;
    const Index at = run.first + j * shape.channels();
    Pack<T, N> results;
#pragma unroll
    for (int k = 0; k < N; ++k) {
      float y = sums[j][k];
      if constexpr (!is_null<Bias>) y += wide(load<N>(bias + run.channel).at[k]);
      if constexpr (!is_null<Residual>) y += wide(load<N>(residual + at).at[k]);
      results.at[k] = convert<T>(kHasRelu ? larger(y, 0.f) : y);
    }
    store(out + at, results);
  }
}

// A thread sums one row of the filter over one part of all the runs. The result has the axes part,
// row, column and channel.
template <int N, int kOutputs, int kFilterWidth, int kStride, int kDilation, class T>
void depthwise_weight_gradient(
    const T* x, const T* cotangent, float* parts, Count all_runs, Count runs_per_part,
    DepthwiseShape<N, kOutputs, kFilterWidth, kStride, kDilation> shape) {
  const Count line = thread_index() / shape.packs, pack = thread_index() % shape.packs;
  const Count part = line / Count(shape.filter_height), down = line % Count(shape.filter_height);
  Pack<float, N> sums[kFilterWidth] = {};
  for (Count number = part * runs_per_part; number < min((part + 1) * runs_per_part, all_runs);
       ++number) {
    const auto run = shape.find_run(number, pack);
    const Index count = shape.columns - run.column;
    Pack<T, N> terms[kOutputs];
#pragma unroll
    for (int j = 0; j < kOutputs; ++j)
      terms[j] = load<N>(cotangent + run.first + min(Index(j), count - 1) * shape.channels());
    shape.for_each_input(x, run, down, [&](int j, int across, int k, float input) {
      if (j < count) sums[across].at[k] = fmaf(input, wide(terms[j].at[k]), sums[across].at[k]);
    });
  }
#pragma unroll
  for (int across = 0; across < kFilterWidth; ++across)
    store(parts + ((line * kFilterWidth + across) * shape.packs + pack) * N, sums[across]);
}
