// Kernels over contiguous rows: elementwise maps, reductions, softmax and layer norm.
#pragma once

#include "backends/cpu/simd/math.h"
#include "backends/cpu/simd/table.h"

namespace alnico::cpu {
namespace {

ALNICO_INLINE Vec subtract(Vec a, Vec b) { return a - b; }
ALNICO_INLINE Vec multiply(Vec a, Vec b) { return a * b; }
ALNICO_INLINE Vec divide(Vec a, Vec b) { return a / b; }

template <Vec (*f)(Vec)>
[[gnu::flatten]] void unary(void* out, const void* const* in, int64_t count) {
  const auto* x = static_cast<const float*>(in[0]);
  for_each_vector(count, [&](int64_t i, int64_t lanes) {
    store(static_cast<float*>(out) + i, f(load(x + i, lanes)), lanes);
  });
}

template <Vec (*f)(Vec, Vec)>
[[gnu::flatten]] void binary(void* out, const void* const* in, int64_t count) {
  const auto *a = static_cast<const float*>(in[0]), *b = static_cast<const float*>(in[1]);
  for_each_vector(count, [&](int64_t i, int64_t lanes) {
    store(static_cast<float*>(out) + i, f(load(a + i, lanes), load(b + i, lanes)), lanes);
  });
}

// Combines `term(index, lanes)` over a row, and leaves the result in each lane. Lanes beyond the
// row must give `identity`. Four chains hide the latency, and blocks keep long sums accurate.
template <Vec (*combine)(Vec, Vec), class Term>
ALNICO_INLINE Vec fold(int64_t length, float identity, Term term) {
  constexpr int64_t kBlock = 256 * kLanes;
  Vec total = splat(identity);
  for (int64_t i = 0; i < length;) {
    const int64_t end = length - i > kBlock ? i + kBlock : length;
    Vec chains[4] = {splat(identity), splat(identity), splat(identity), splat(identity)};
    for (; i + 4 * kLanes <= end; i += 4 * kLanes) {
      ALNICO_UNROLL
      for (int c = 0; c < 4; ++c) chains[c] = combine(chains[c], term(i + c * kLanes, kLanes));
    }
    for (; i < end; i += kLanes) chains[0] = combine(chains[0], term(i, end - i));
    total = combine(total, combine(combine(chains[0], chains[1]), combine(chains[2], chains[3])));
  }
  return across_lanes<combine>(total);
}

// The peak passes over a NaN, which reaches the whole row through the sum instead.
[[gnu::flatten]] void softmax(float* out, const float* x, int64_t length) {
  const Vec peak = fold<at_least>(
      length, -kInfinity, [&](int64_t i, int64_t lanes) { return load(x + i, lanes, -kInfinity); });
  const Vec sum = fold<add>(length, 0, [&](int64_t i, int64_t lanes) {
    const Vec e = exp(load(x + i, lanes, -kInfinity) - peak);
    store(out + i, e, lanes);
    return e;
  });
  const Vec scale = 1.0f / sum;
  for_each_vector(length, [&](int64_t i, int64_t lanes) {
    store(out + i, load(out + i, lanes) * scale, lanes);
  });
}

// Each phase reads whole rows, which the hardware prefetches.
[[gnu::flatten]] void softmax_columns(float* out, const float* x, int64_t length, int64_t stride,
                                      int64_t columns) {
  constexpr int64_t kBlock = 256;  // The terms of a partial sum.
  Vec peaks[kSoftmaxColumns / kLanes], partials[kSoftmaxColumns / kLanes],
      totals[kSoftmaxColumns / kLanes];
  const int64_t vectors = (columns + kLanes - 1) / kLanes;
  const auto sweep = [&](int64_t top, int64_t bottom, auto body) {
    for (int64_t row = top; row < bottom; ++row) {
      for_each_vector(columns,
                      [&](int64_t j, int64_t lanes) { body(j / kLanes, row * stride + j, lanes); });
    }
  };
  for (int64_t v = 0; v < vectors; ++v) {
    peaks[v] = splat(-kInfinity);
    totals[v] = Vec{};
  }
  sweep(0, length, [&](int64_t v, int64_t at, int64_t lanes) {
    peaks[v] = at_least(peaks[v], load(x + at, lanes));
  });
  for (int64_t top = 0; top < length; top += kBlock) {
    for (int64_t v = 0; v < vectors; ++v) partials[v] = Vec{};
    sweep(top, length - top > kBlock ? top + kBlock : length,
          [&](int64_t v, int64_t at, int64_t lanes) {
            const Vec e = exp(load(x + at, lanes) - peaks[v]);
            store(out + at, e, lanes);
            partials[v] += e;
          });
    for (int64_t v = 0; v < vectors; ++v) totals[v] += partials[v];
  }
  for (int64_t v = 0; v < vectors; ++v) totals[v] = 1.0f / totals[v];
  sweep(0, length, [&](int64_t v, int64_t at, int64_t lanes) {
    store(out + at, load(out + at, lanes) * totals[v], lanes);
  });
}

struct RowMoments {
  Vec mean;
  float scale;  // One over the deviation.
};

ALNICO_INLINE RowMoments row_moments(const float* x, int64_t length, float eps) {
  const auto count = static_cast<float>(length);
  // Measured from one of the elements, the mean of a constant row is exact.
  const Vec offsets = fold<add>(
      length, 0, [&](int64_t i, int64_t lanes) { return load(x + i, lanes, x[0]) - x[0]; });
  const Vec mean = offsets / count + x[0];
  const Vec squares = fold<add>(length, 0, [&](int64_t i, int64_t lanes) {
    const Vec centered = load(x + i, lanes, mean[0]) - mean;
    return centered * centered;
  });
  return {mean, 1 / __builtin_sqrtf(squares[0] / count + eps)};
}

[[gnu::flatten]] void layer_norm(float* out, const float* x, int64_t length, const float* weight,
                                 const float* bias, float eps) {
  const RowMoments row = row_moments(x, length, eps);
  for_each_vector(length, [&](int64_t i, int64_t lanes) {
    Vec y = (load(x + i, lanes) - row.mean) * row.scale;
    if (weight) y *= load(weight + i, lanes);
    if (bias) y += load(bias + i, lanes);
    store(out + i, y, lanes);
  });
}

[[gnu::flatten]] void rms_norm(float* out, const float* x, int64_t length, const float* weight,
                               float eps) {
  const Vec squares = fold<add>(
      length, 0, [&](int64_t i, int64_t lanes) { return load(x + i, lanes) * load(x + i, lanes); });
  const float scale = 1 / __builtin_sqrtf(squares[0] / static_cast<float>(length) + eps);
  for_each_vector(length, [&](int64_t i, int64_t lanes) {
    const Vec y = load(x + i, lanes) * scale;
    store(out + i, weight ? y * load(weight + i, lanes) : y, lanes);
  });
}

}  // namespace
}  // namespace alnico::cpu
