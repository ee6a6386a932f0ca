// The softmax between attention's two products.
#pragma once

#include "backends/cpu/simd/math.h"
#include "backends/cpu/simd/table.h"

namespace alnico::cpu {
namespace {

// Scales and masks one row, pads it to `padded` with -inf, and returns its peak.
ALNICO_INLINE float mask_scores(const ScoreBlock& block, int64_t row, int64_t padded) {
  float* scores = block.scores + row * block.pitch;
  const int64_t visible = block.visible + row < block.length ? block.visible + row : block.length;

  Vec peak = splat(-kInfinity);
  const auto apply = [&](auto masked) {
    for_each_vector(visible, [&](int64_t i, int64_t lanes) {
      Vec x = masked(load(scores + i) * block.scale, i, lanes);
      if (lanes < kLanes)
        x = lane_numbers(kLaneList) < static_cast<int>(lanes) ? x : splat(-kInfinity);
      store(scores + i, x);
      peak = at_least(peak, x);
    });
  };
  const auto biased = [&](Vec x, int64_t i, int64_t lanes) {
    return x + load(block.addends + row * block.addend_stride + i, lanes);
  };
  if (block.keeps) {
    apply([&](Vec x, int64_t i, int64_t lanes) {
      if (block.addends) x = biased(x, i, lanes);
      Bytes keeps = {};
      __builtin_memcpy(&keeps, block.keeps + row * block.keep_stride + i, lanes);
      return __builtin_convertvector(keeps, Bits) != 0 ? x : splat(block.fill);
    });
  } else if (block.addends) {
    apply(biased);
  } else {
    apply([](Vec x, int64_t, int64_t) { return x; });
  }
  for (int64_t i = (visible + kLanes - 1) & -kLanes; i < padded; i += kLanes)
    store(scores + i, splat(-kInfinity));
  return across_lanes<at_least>(peak)[0];
}

// Each phase covers all rows, so that one row's latency hides behind the next one's work.
[[gnu::flatten]] void attention_weights(const ScoreBlock& shared, float* factors) {
  const ScoreBlock block = shared;  // A copy, which the stores cannot alias.
  const int64_t padded = (block.length + kLanes - 1) & -kLanes;
  float peaks[kScoreRows];
  for (int64_t row = 0; row < block.rows; ++row) peaks[row] = mask_scores(block, row, padded);
  for (int64_t row = 0; row < block.rows; ++row) {
    float* scores = block.scores + row * block.pitch;
    // The peak passes over a NaN. If it is -inf, the sum is 0, or NaN if the row held one.
    const float peak = peaks[row] == -kInfinity ? 0 : peaks[row];
    Vec sum = {};
    for (int64_t i = 0; i < padded; i += kLanes) {
      const Vec weight = exp_flushed(load(scores + i) - peak);
      store(scores + i, weight);
      sum += weight;
    }
    factors[row] = across_lanes<add>(sum)[0];
  }
  for (int64_t row = 0; row < block.rows; ++row) {
    const float sum = factors[row];
    const bool is_zeroed =
        block.length == 0 ||
        (block.zero_rows == ZeroRows::nan ? !(sum > 0)
                                          : block.zero_rows == ZeroRows::masked && sum == 0);
    if (is_zeroed) __builtin_memset(block.scores + row * block.pitch, 0, padded * sizeof(float));
    factors[row] = is_zeroed ? 1 : 1 / sum;
  }
}

[[gnu::flatten]] float softmax_block(float* scores, int64_t begin, int64_t end, int64_t length,
                                     float scale, SoftmaxState& state) {
  Vec peaks = splat(state.peak);
  for (int64_t i = 0; i < length; i += kLanes) {
    Vec x = load(scores + i) * scale;
    if (i < begin || i + kLanes > end) {
      const Vec position =
          __builtin_convertvector(lane_numbers(kLaneList), Vec) + static_cast<float>(i);
      x = position >= static_cast<float>(begin) && position < static_cast<float>(end)
              ? x
              : splat(-kInfinity);
    }
    store(scores + i, x);
    peaks = at_least(peaks, x);
  }
  // The peak passes over a NaN, which reaches the result through the total.
  const float peak = across_lanes<at_least>(peaks)[0], shift = peak == -kInfinity ? 0 : peak;
  Vec sums = {};
  for (int64_t i = 0; i < length; i += kLanes) {
    const Vec weights = exp_flushed(load(scores + i) - shift);
    store(scores + i, weights);
    sums += weights;
  }
  const float rescale = peak == state.peak ? 1 : exp_flushed(splat(state.peak - shift))[0];
  state = {peak, state.total * rescale + across_lanes<add>(sums)[0]};
  return rescale;
}

}  // namespace
}  // namespace alnico::cpu
