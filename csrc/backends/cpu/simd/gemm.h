// The matrix microkernel, and packing for it.
#pragma once

#include "backends/cpu/simd/table.h"
#include "backends/cpu/simd/vector.h"

namespace alnico::cpu {
namespace {

// Calls `body(row, vector)` for each accumulator of a tile.
template <int Rows, int Vectors, class Body>
ALNICO_INLINE void for_each_sum(Body body) {
  ALNICO_UNROLL
  for (int r = 0; r < Rows; ++r) {
    ALNICO_UNROLL
    for (int v = 0; v < Vectors; ++v) body(r, v);
  }
}

template <int Rows, int Vectors>
[[gnu::flatten, gnu::noinline]] void gemm_tile(const GemmTile& tile) {
  const auto each = [](auto body) { for_each_sum<Rows, Vectors>(body); };
  float* const c = tile.c;
  const int64_t stride = tile.c_stride;
  const auto prefetch_tile = [&](const float* corner) {
    each([&](int r, int v) {
      if (v * kLanes % 16 == 0) __builtin_prefetch(corner + r * stride + v * kLanes);
    });
  };
  prefetch_tile(c);
  if (tile.finish.residual && tile.finish.residual != c) prefetch_tile(tile.finish.residual);

  Vec sums[Rows][Vectors];
  each([&](int r, int v) { sums[r][v] = Vec{}; });
  const float* b = tile.b;
  const char* prefetch = tile.prefetch;
  const int64_t prefetch_step = tile.prefetch_step * kDepthUnroll;
  for (int64_t segment = 0; segment < tile.segments; ++segment) {
    const float* a[Rows];
    ALNICO_UNROLL
    for (int r = 0; r < Rows; ++r) a[r] = tile.a[segment * tile.a_stride + r];
    const auto step = [&](int64_t k) {
      each([&](int r, int v) {
        sums[r][v] = fma(splat(a[r][k]), load(b + v * kLanes), sums[r][v]);
      });
      b += Vectors * kLanes;
    };
    int64_t k = tile.a_offset;
    const int64_t end = k + tile.depth;
    for (; k <= end - kDepthUnroll; k += kDepthUnroll, prefetch += prefetch_step) {
      __builtin_prefetch(prefetch, 0, 2);
      ALNICO_UNROLL
      for (int i = 0; i < kDepthUnroll; ++i) step(k + i);
    }
    for (; kDepthUnroll > 1 && k < end; ++k) step(k);
  }

  const auto [bias, residual, low, high] = tile.finish;
  const auto finish = [&](int64_t last_lanes) {
    const auto lanes = [&](int v) { return v + 1 < Vectors ? kLanes : last_lanes; };
    if (bias) each([&](int r, int v) { sums[r][v] += load(bias + v * kLanes, lanes(v)); });
    if (residual)
      each([&](int r, int v) { sums[r][v] += load(residual + r * stride + v * kLanes, lanes(v)); });
    if (low != -kInfinity)
      each([&](int r, int v) { sums[r][v] = at_least(sums[r][v], splat(low)); });
    if (high != kInfinity)
      each([&](int r, int v) { sums[r][v] = at_most(sums[r][v], splat(high)); });
    each([&](int r, int v) { store(c + r * stride + v * kLanes, sums[r][v], lanes(v)); });
  };
  tile.columns == Vectors* kLanes ? finish(kLanes) : finish(tile.columns % kLanes);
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

void pack_taps(float* panel, const TapBlock& shared) {
  const auto [first, channels, columns, channel_stride, column_stride, span, segments] = shared;
  const int64_t width = (columns + kLanes - 1) / kLanes * kLanes;
  const int64_t ahead = channel_stride * (channel_stride < column_stride ? 8 : 4);
  for (int64_t j = 0; j < width; j += kLanes) {
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t k = 0; k < span; k += kLanes) {
        const float* corner = first + c * channel_stride + j * column_stride + k;
        Vec square[kLanes];
        ALNICO_UNROLL
        for (int i = 0; i < kLanes; ++i)
          square[i] = j + i < columns ? load(corner + i * column_stride, span - k) : Vec{};

        ALNICO_UNROLL
        for (int i = 0; i < kLanes; ++i) __builtin_prefetch(corner + i * column_stride + ahead);
        transpose(square);
        ALNICO_UNROLL
        for (int i = 0; i < kLanes; ++i) {
          if (k + i < span && segments[k + i] >= 0)
            store(panel + (segments[k + i] * channels + c) * width + j, square[i]);
        }
      }
    }
  }
}

void gather_rows(float* out, int64_t stride, const float* const* rows, int64_t offset,
                 int64_t count, int64_t length) {
  for (int64_t r = 0; r < count; ++r) {
    for_each_vector(length, [&](int64_t j, int64_t lanes) {
      store(out + r * stride + j, load(rows[r] + offset + j, lanes), lanes);
    });
  }
}

}  // namespace
}  // namespace alnico::cpu
