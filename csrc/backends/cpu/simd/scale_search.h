// Choosing the scales of quantised weights. It follows `quantize_groups` in
// ops/quantized_matrix.cpp.
#pragma once

#include "backends/cpu/simd/elementary.h"

namespace alnico::cpu {
namespace {

// Each lane has one group, whose `size` elements are a vector apart.
[[gnu::flatten]] void search_scales(float* scales, const float* groups, int64_t size,
                                    float half_range, const float* candidates,
                                    int candidate_count) {
  const auto ratio = [](Vec a, Vec b) { return b == 0 ? Vec{} : a / b; };
  Vec low = load(groups), high = low;
  for (int64_t i = 1; i < size; ++i) {
    low = minimum(low, load(groups + i * kLanes));
    high = maximum(high, load(groups + i * kLanes));
  }
  const Vec extreme = high < -low ? low : high;

  Vec scale = {}, best_fit = {};
  for (int c = 0; c < candidate_count; ++c) {
    const Vec inverse = ratio(splat(-half_range * candidates[c]), extreme);
    Vec correlation = {}, energy = {};
    for (int64_t i = 0; i < size; ++i) {
      const Vec x = load(groups + i * kLanes);
      const Vec steps = clamp(round(x * inverse), -half_range, half_range - 1);
      correlation = fma(steps, x, correlation);
      energy = fma(steps, steps, energy);
    }
    const Vec fitted = ratio(correlation, energy), fit = fitted * correlation;
    scale = c == 0 ? fitted : best_fit < fit ? fitted : scale;
    best_fit = maximum(best_fit, fit);
  }
  store(scales, scale);
}

// codes[i] = round(x[i] * inverse_scale), clamped, plus `half_range`.
[[gnu::flatten]] void round_to_codes(float* codes, const float* x, int64_t size,
                                     float inverse_scale, float half_range) {
  for_each_vector(size, [&](int64_t i, int64_t lanes) {
    const Vec steps = clamp(round(load(x + i, lanes) * inverse_scale), -half_range, half_range - 1);
    store(codes + i, steps + half_range, lanes);
  });
}

}  // namespace
}  // namespace alnico::cpu
