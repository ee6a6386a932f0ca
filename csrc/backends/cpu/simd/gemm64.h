// The matrix microkernel for float64, with the same registers as that for float32.
#pragma once

#include "backends/cpu/simd/table.h"
#include "backends/cpu/simd/vector64.h"

namespace alnico::cpu {
namespace {

template <int Vectors = kPanelVectors>
void gemm64(const GemmTile64& tile) {
  if constexpr (Vectors > 1) {
    if (tile.columns <= (Vectors - 1) * kLanes64) return gemm64<Vectors - 1>(tile);
  }
  Vec64 sums[kTileRows][Vectors] = {};
  const double* a[kTileRows];  // Missing rows repeat the first.
  ALNICO_UNROLL
  for (int r = 0; r < kTileRows; ++r) a[r] = tile.a + (r < tile.rows ? r : 0) * tile.a_stride;
  const auto* b = reinterpret_cast<const Vec64*>(tile.b);
  for (int64_t k = 0, at = 0; k < tile.depth; ++k, at += tile.a_step, b += kPanelVectors) {
    ALNICO_UNROLL
    for (int r = 0; r < kTileRows; ++r) {
      ALNICO_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] = fma(a[r][at] - Vec64{}, b[v], sums[r][v]);
    }
  }

  ALNICO_UNROLL
  for (int r = 0; r < kTileRows; ++r) {
    ALNICO_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const int lanes = r < tile.rows ? tile.columns - v * kLanes64 : 0;
      if (lanes <= 0) continue;
      double* c = tile.c + r * tile.c_stride + v * kLanes64;
      const Vec64 sum = sums[r][v];
      if (lanes >= kLanes64) {
        *reinterpret_cast<UnalignedVec64*>(c) += sum;
      } else {
        for (int i = 0; i < lanes; ++i) c[i] += sum[i];
      }
    }
  }
}

}  // namespace
}  // namespace alnico::cpu
