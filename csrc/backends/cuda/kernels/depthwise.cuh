// Convolution of each channel with a filter of its own, over channels-last images. A thread takes N
// adjacent channels of kOutputs neighbouring pixels, which share most of their inputs.
#pragma once

#include "geometry.cuh"

struct DepthwiseShape {
  Count packs, runs, rows;  // Of the result: across the channels, along a row, and down an image.
  Index columns;
  Index height, width;  // Of the input.
  Index top_pad, left_pad, filter_height, stride_down, dilation_down;
  Index filter_row_step, filter_column_step;
};

// `bias` and `residual` may be nullptr.
template <int N, int kOutputs, int kFilterWidth, int kStride, int kDilation, bool kHasRelu, class T,
          class Bias, class Residual>
void depthwise(const T* x, const T* filter, Bias bias, Residual residual, T* out,
               DepthwiseShape shape) {
  constexpr int kSpan = (kOutputs - 1) * kStride + (kFilterWidth - 1) * kDilation + 1;
  const Count run = thread_index() / shape.packs, row = run / shape.runs, image = row / shape.rows;
  const Index channels = shape.packs * N, channel = (thread_index() - run * shape.packs) * N;
  const Index column = (run - row * shape.runs) * kOutputs;
  const Index top = Index(row - image * shape.rows) * shape.stride_down - shape.top_pad,
              left = column * kStride - shape.left_pad;

  float sums[kOutputs][N] = {};
  for (Index down = 0; down < shape.filter_height; ++down) {
    const Index y = top + down * shape.dilation_down;
    if (Count(y) >= Count(shape.height)) continue;
    const T* const line = x + (Index(image) * shape.height + y) * shape.width * channels + channel;
    Pack<T, N> pixels[kSpan];
#pragma unroll
    for (int j = 0; j < kSpan; ++j) {
      const bool is_inside = Count(left + j) < Count(shape.width);
      pixels[j] = is_inside ? load<N>(line + (left + j) * channels) : Pack<T, N>{};
    }
#pragma unroll
    for (int across = 0; across < kFilterWidth; ++across) {
      const auto weights = load<N>(filter + down * shape.filter_row_step +
                                   across * shape.filter_column_step + channel);
#pragma unroll
      for (int i = 0; i < kOutputs * N; ++i) {
        const int j = i / N, k = i % N;
        const float pixel = wide(pixels[j * kStride + across * kDilation].at[k]);
        sums[j][k] = fmaf(pixel, wide(weights.at[k]), sums[j][k]);
      }
    }
  }

#pragma unroll
  for (int j = 0; j < kOutputs; ++j) {
    if (column + j >= shape.columns) break;
    const Index at = (Index(row) * shape.columns + column + j) * channels + channel;
    Pack<T, N> results;
#pragma unroll
    for (int k = 0; k < N; ++k) {
      float y = sums[j][k];
      if constexpr (!is_null<Bias>) y += wide(load<N>(bias + channel).at[k]);
      if constexpr (!is_null<Residual>) y += wide(load<N>(residual + at).at[k]);
      results.at[k] = convert<T>(kHasRelu ? larger(y, 0.f) : y);
    }
    store(out + at, results);
  }
}
