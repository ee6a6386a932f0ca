// Depthwise convolution along a row. Each input is loaded once for all the taps that meet it.
#pragma once

#include "backends/cpu/simd/epilogue.h"

namespace alnico::cpu {
namespace {

// Their sums, a row of the filter and an input fill 15 registers. Maps are often multiples of it.
constexpr int kSlidingPixels = 7;

// `read(cell, lanes)` gives an input as floats, and `write(first pixel, count, channel, lanes,
// sums)` takes results.
template <int Taps, int Stride, class Element>
ALNICO_INLINE void slide(const DepthwiseRow<Element>& row, auto read, auto write) {
  constexpr int kSpan = (kSlidingPixels - 1) * Stride + Taps;
  // Only the inputs from `low` up to `high` lie in the row.
  const auto block = [&](int64_t first, int64_t count, int64_t low, int64_t high, int64_t channel,
                         int64_t lanes) __attribute__((always_inline)) {
    Vec sums[kSlidingPixels] = {};
    for (int64_t y = 0; y < row.height; ++y) {
      if (!row.rows[y]) continue;
      Vec weights[Taps];
      ALNICO_UNROLL
      for (int t = 0; t < Taps; ++t)
        weights[t] = load(row.weights + (y * Taps + t) * row.channels + channel, lanes);
      const Element* cell = row.rows[y] + (first * Stride - row.before + low) * row.pitch + channel;
      ALNICO_UNROLL
      for (int i = 0; i < kSpan; ++i) {
        if (i < low || i >= high) continue;
        const Vec x = read(cell, lanes);
        cell += row.pitch;
        asm("" : "+r"(cell));  // Or GCC keeps every offset apart, in memory.
        ALNICO_UNROLL
        for (int p = 0; p < kSlidingPixels; ++p) {
          if (const int t = i - p * Stride; t >= 0 && t < Taps)
            sums[p] = fma(x, weights[t], sums[p]);
        }
      }
    }
    write(first, count, channel, lanes, sums);
  };
  const int64_t whole = row.channels / kLanes * kLanes;
  for (int64_t first = 0; first < row.pixels; first += kSlidingPixels) {
    const int64_t start = first * Stride - row.before, low = start < 0 ? -start : 0,
                  high = row.width - start;
    const int64_t count = row.pixels - first < kSlidingPixels ? row.pixels - first : kSlidingPixels;
    if (low == 0 && high >= kSpan && count == kSlidingPixels) {
      for (int64_t channel = 0; channel < whole; channel += kLanes)
        block(first, kSlidingPixels, 0, kSpan, channel, kLanes);
    } else {
      for (int64_t channel = 0; channel < whole; channel += kLanes)
        block(first, count, low, high, channel, kLanes);
    }
    if (whole < row.channels) block(first, count, low, high, whole, row.channels - whole);
  }
}

template <int Taps, int Stride>
[[gnu::flatten]] void depthwise_row(const DepthwiseRow<float>& shared, float* out, int64_t stride,
                                    const TileEpilogue& shared_finish) {
  const DepthwiseRow<float> row = shared;  // Copies, which the stores cannot alias.
  const TileEpilogue finish = shared_finish;
  const auto read = [](const float* cell, int64_t lanes) { return load(cell, lanes); };
  slide<Taps, Stride>(
      row, read, [&](int64_t first, int64_t count, int64_t channel, int64_t lanes, Vec* sums) {
        ALNICO_UNROLL
        for (int p = 0; p < kSlidingPixels; ++p) {
          if (p < count)
            finish_and_store(out, (first + p) * stride + channel, channel, lanes, sums[p], finish);
        }
      });
}

}  // namespace
}  // namespace alnico::cpu
