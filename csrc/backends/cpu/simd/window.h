// Pooling, and convolution in groups of one or a few channels, vectorised over channels.
#pragma once

#include "backends/cpu/simd/epilogue.h"

namespace alnico::cpu {
namespace {

enum class WindowOp { depthwise, max, average };

// Moves each lane of sums[j] to lane ^ j, and adds them up.
template <int Group>
ALNICO_INLINE Vec gather_group(const Vec* sums) {
  if constexpr (Group == 1) {
    return sums[0];
  } else {
    return gather_group<Group / 2>(sums) +
           swap_lanes<Group / 2>(gather_group<Group / 2>(sums + Group / 2), kLaneList);
  }
}

// Several pixels at once share each weight, and hide the latency of their sums. In a group, each
// input lane keeps one sum for every output, so lanes are exchanged only at the end.
template <WindowOp op, int Group, int Pixels>
ALNICO_INLINE void window_pixels(const WindowRun& run, int64_t first) {
  for_each_vector(run.channels, [&](int64_t channel, int64_t lanes) __attribute__((always_inline)) {
    Vec results[Pixels][Group];
    ALNICO_UNROLL
    for (int i = 0; i < Pixels * Group; ++i)
      results[i / Group][i % Group] = splat(op == WindowOp::max ? -kInfinity : 0);
    for (int64_t tap = 0; tap < run.taps; ++tap) {
      Vec x[Pixels];
      ALNICO_UNROLL
      for (int p = 0; p < Pixels; ++p)
        x[p] = load(run.cells[tap * run.stride + first + p] + channel, lanes);
      ALNICO_UNROLL
      for (int j = 0; j < Group; ++j) {
        const Vec weight =
            op == WindowOp::depthwise
                ? load(run.weights + (tap * Group + j) * run.channels + channel, lanes)
                : Vec{};
        ALNICO_UNROLL
        for (int p = 0; p < Pixels; ++p) {
          Vec& result = results[p][j];
          result = op == WindowOp::depthwise ? fma(x[p], weight, result)
                   : op == WindowOp::max     ? maximum(result, x[p])
                                             : result + x[p];
        }
      }
    }
    ALNICO_UNROLL
    for (int p = 0; p < Pixels; ++p) {
      Vec result = gather_group<Group>(results[p]);
      if (op == WindowOp::average) result /= run.weights[first + p];
      finish_and_store(run.out, (first + p) * run.out_stride + channel, channel, lanes, result,
                       run.finish);
    }
  });
}

template <WindowOp op, int Group = 1>
void window(const WindowRun& shared) {
  constexpr int kRoom = 5 * kPanelVectors / Group, kPixels = kRoom < 4 ? kRoom : 4;
  const WindowRun run = shared;  // A copy, which the stores cannot alias.
  int64_t pixel = 0;
  for (; pixel + kPixels <= run.pixels; pixel += kPixels)
    window_pixels<op, Group, kPixels>(run, pixel);
  for (; pixel < run.pixels; ++pixel) window_pixels<op, Group, 1>(run, pixel);
}

template <int Group>
constexpr auto depthwise = [] {
  if constexpr (2 * Group <= kLanes) {
    return &window<WindowOp::depthwise, Group>;
  } else {
    return nullptr;
  }
}();

}  // namespace
}  // namespace alnico::cpu
