// The matrix microkernel, and packing for it.
#pragma once

#include "backends/cpu/simd/table.h"
#include "backends/cpu/simd/vector.h"

namespace alnico::cpu {
namespace {

ALNICO_INLINE void finish_and_store(float* out, int64_t offset, int64_t channel, int64_t lanes,
                                    Vec x, const Finish& finish) {
  if (finish.bias) x += load(finish.bias + channel, lanes);
  if (finish.residual) x += load(finish.residual + offset, lanes);
  store(out + offset, clamp(x, finish.low, finish.high), lanes);
}

template <int Rows, int Vectors>
void gemm_tile(const GemmTile& tile) {
  Vec sums[Rows][Vectors];
  ALNICO_UNROLL
  for (int r = 0; r < Rows; ++r) {
    ALNICO_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      sums[r][v] = Vec{};
      if (v * kLanes % 16 != 0) continue;
      __builtin_prefetch(tile.c + r * tile.c_stride + v * kLanes, 1);
      if (tile.finish.residual)
        __builtin_prefetch(tile.finish.residual + r * tile.c_stride + v * kLanes);
    }
  }

  const float* b = tile.b;
  const char* prefetch = tile.prefetch;
  const int64_t prefetch_step = tile.prefetch_step;
  for (int64_t segment = 0; segment < tile.segments; ++segment) {
    const float* a[Rows];
    ALNICO_UNROLL
    for (int r = 0; r < Rows; ++r) a[r] = tile.a[segment * tile.a_stride + r];
    for (int64_t k = tile.a_offset, end = k + tile.depth; k < end; ++k, b += Vectors * kLanes) {
      __builtin_prefetch(prefetch, 0, 2);
      prefetch += prefetch_step;
      Vec row[Vectors];
      ALNICO_UNROLL
      for (int v = 0; v < Vectors; ++v) row[v] = load(b + v * kLanes);
      ALNICO_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const Vec factor = splat(a[r][k]);
        ALNICO_UNROLL
        for (int v = 0; v < Vectors; ++v) sums[r][v] = fma(factor, row[v], sums[r][v]);
      }
    }
  }

  const Finish finish = tile.finish;
  float* const c = tile.c;
  const int64_t stride = tile.c_stride, last_lanes = tile.columns - (Vectors - 1) * kLanes;
  ALNICO_UNROLL
  for (int r = 0; r < Rows; ++r) {
    ALNICO_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      finish_and_store(c, r * stride + v * kLanes, v * kLanes,
                       v + 1 < Vectors ? kLanes : last_lanes, sums[r][v], finish);
    }
  }
}

template <int Rows = kTileRows, int Vectors = kPanelVectors>
void gemm(const GemmTile& tile) {
  if constexpr (Rows > 1) {
    if (tile.rows < Rows) return gemm<Rows - 1, Vectors>(tile);
  }
  if constexpr (Vectors > 1) {
    if (tile.columns <= (Vectors - 1) * kLanes) return gemm<Rows, Vectors - 1>(tile);
  }
  gemm_tile<Rows, Vectors>(tile);
}

void pack(float* panel, const float* b, int64_t depth, int64_t columns, int64_t row_stride,
          int64_t column_stride) {
  const int64_t width = (columns + kLanes - 1) / kLanes * kLanes;
  if (column_stride == 1) {
    for (int64_t k = 0; k < depth; ++k) {
      for_each_vector(columns, [&](int64_t j, int64_t lanes) {
        store(panel + k * width + j, load(b + k * row_stride + j, lanes));
      });
    }
    return;
  }
  const int64_t transposed = row_stride == 1 ? depth / kLanes * kLanes : 0;
  for (int64_t j = 0; j < width; j += kLanes) {
    for (int64_t k = 0; k < transposed; k += kLanes) {
      Vec square[kLanes];
      ALNICO_UNROLL
      for (int i = 0; i < kLanes; ++i)
        square[i] = j + i < columns ? load(b + (j + i) * column_stride + k) : Vec{};
      transpose(square);
      ALNICO_UNROLL
      for (int i = 0; i < kLanes; ++i) store(panel + (k + i) * width + j, square[i]);
    }
  }
  for (int64_t k = transposed; k < depth; ++k) {
    for (int64_t j = 0; j < width; ++j)
      panel[k * width + j] = j < columns ? b[k * row_stride + j * column_stride] : 0;
  }
}

}  // namespace
}  // namespace alnico::cpu
