// The float64 loops of factorisations, for the parts that are not matrix products.
#pragma once

#include "backends/cpu/simd/table.h"
#include "backends/cpu/simd/vector64.h"

namespace alnico::cpu {
namespace {

double dot64(const double* x, const double* y, int64_t length) {
  Vec64 even = {}, odd = {};
  int64_t i = 0;
  for (; i + 2 * kLanes64 <= length; i += 2 * kLanes64) {
    even = fma(load(x + i), load(y + i), even);
    odd = fma(load(x + i + kLanes64), load(y + i + kLanes64), odd);
  }
  if (i + kLanes64 <= length) {
    even = fma(load(x + i), load(y + i), even);
    i += kLanes64;
  }
  even += odd;
  double rest = 0;
  for (; i < length; ++i) rest += x[i] * y[i];
  ALNICO_UNROLL
  for (int half = kLanes64 / 2; half > 0; half /= 2) {
    ALNICO_UNROLL
    for (int lane = 0; lane < half; ++lane) even[lane] += even[lane + half];
  }
  return even[0] + rest;
}

void axpy64(double* y, double factor, const double* x, int64_t length) {
  int64_t i = 0;
  for (; i + kLanes64 <= length; i += kLanes64)
    store(y + i, fma(factor - Vec64{}, load(x + i), load(y + i)));
  for (; i < length; ++i) y[i] += factor * x[i];
}

// Each rotation takes one of its rows from the one before, in registers.
void rotate64(double* row, int64_t stride, const Rotation* rotations, int64_t count) {
  constexpr int kVectors = 4;
  for (double* part = row; part < row + kRotatedColumns; part += kVectors * kLanes64) {
    double* at = part;
    Vec64 carried[kVectors];
    ALNICO_UNROLL
    for (int v = 0; v < kVectors; ++v) carried[v] = load(at + v * kLanes64);
    for (int64_t i = 0; i < count; ++i, at += stride) {
      const Vec64 c = rotations[i].cosine - Vec64{}, s = rotations[i].sine - Vec64{};
      ALNICO_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec64 next = load(at + stride + v * kLanes64);
        store(at + v * kLanes64, fma(c, carried[v], s * next));
        carried[v] = fma(-s, carried[v], c * next);
      }
    }
    ALNICO_UNROLL
    for (int v = 0; v < kVectors; ++v) store(at + v * kLanes64, carried[v]);
  }
}

}  // namespace
}  // namespace alnico::cpu
