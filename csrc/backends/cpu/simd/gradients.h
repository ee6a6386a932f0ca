// Rows of the backward passes of attention and layer norm.
#pragma once

#include "backends/cpu/simd/rows.h"

namespace alnico::cpu {
namespace {

[[gnu::flatten]] void score_gradient(float* weights, float* cotangents, int64_t length,
                                     float factor, float scale) {
  const Vec mean = fold<add>(length, 0, [&](int64_t i, int64_t lanes) {
    const Vec weight = load(weights + i, lanes) * factor;
    store(weights + i, weight, lanes);
    return weight * load(cotangents + i, lanes);
  });
  for_each_vector(length, [&](int64_t i, int64_t lanes) {
    store(cotangents + i, load(weights + i, lanes) * (load(cotangents + i, lanes) - mean) * scale,
          lanes);
  });
}

[[gnu::flatten]] void layer_norm_gradient(float* out, float* sums, const float* x, const float* g,
                                          int64_t length, const float* weight, float eps) {
  const RowMoments row = row_moments(x, length, eps);
  const auto unit = [&](int64_t i, int64_t lanes) {
    return (load(x + i, lanes, row.mean[0]) - row.mean) * row.scale;
  };
  const auto weighted = [&](int64_t i, int64_t lanes) {
    return weight ? load(g + i, lanes) * load(weight + i, lanes) : load(g + i, lanes);
  };
  const auto count = static_cast<float>(length);
  const Vec level = fold<add>(length, 0, weighted) / count;
  const Vec slope =
      fold<add>(length, 0,
                [&](int64_t i, int64_t lanes) { return weighted(i, lanes) * unit(i, lanes); }) /
      count;
  for_each_vector(length, [&](int64_t i, int64_t lanes) {
    const Vec u = unit(i, lanes), term = load(g + i, lanes);
    store(sums + i, fma(term, u, load(sums + i, lanes)), lanes);
    store(sums + length + i, load(sums + length + i, lanes) + term, lanes);
    store(out + i, (weighted(i, lanes) - level - u * slope) * row.scale, lanes);
  });
}

}  // namespace
}  // namespace alnico::cpu
