// Depthwise convolution and pooling, vectorised over channels.
#pragma once

#include "backends/cpu/simd/finish.h"

namespace alnico::cpu {
namespace {

enum class WindowOp { depthwise, max, average };

// Several pixels at once share each weight, and hide the latency of their sums.
template <WindowOp op, int Pixels>
ALNICO_INLINE void window_pixels(const WindowRun& run, int64_t first) {
  for_each_vector(run.channels, [&](int64_t channel, int64_t lanes) __attribute__((always_inline)) {
    Vec results[Pixels];
    ALNICO_UNROLL
    for (Vec& result : results) result = splat(op == WindowOp::max ? -kInfinity : 0);
    for (int64_t tap = 0; tap < run.taps; ++tap) {
      const Vec weight = op == WindowOp::depthwise
                             ? load(run.weights + tap * run.channels + channel, lanes)
                             : Vec{};
      ALNICO_UNROLL
      for (int p = 0; p < Pixels; ++p) {
        const Vec x = load(run.cells[tap * run.stride + first + p] + channel, lanes);
        results[p] = op == WindowOp::depthwise ? fma(x, weight, results[p])
                     : op == WindowOp::max     ? maximum(results[p], x)
                                               : results[p] + x;
      }
    }
    ALNICO_UNROLL
    for (int p = 0; p < Pixels; ++p) {
      if (op == WindowOp::average) results[p] /= run.weights[first + p];
      finish_and_store(run.out, (first + p) * run.channels + channel, channel, lanes, results[p],
                       run.finish);
    }
  });
}

template <WindowOp op>
void window(const WindowRun& shared) {
  const WindowRun run = shared;  // A copy, which the stores cannot alias.
  int64_t pixel = 0;
  for (; pixel + 4 <= run.pixels; pixel += 4) window_pixels<op, 4>(run, pixel);
  for (; pixel < run.pixels; ++pixel) window_pixels<op, 1>(run, pixel);
}

}  // namespace
}  // namespace alnico::cpu
