// The matrix microkernel.
#pragma once

#include "backends/cpu/simd/epilogue.h"

namespace alnico::cpu {
namespace {

constexpr int kRowsAhead = 8;

// Calls `body(row, vector)` for each accumulator of a tile.
template <int Rows, int Vectors, class Body>
ALNICO_INLINE void for_each_sum(Body body) {
  ALNICO_UNROLL
  for (int r = 0; r < Rows; ++r) {
    ALNICO_UNROLL
    for (int v = 0; v < Vectors; ++v) body(r, v);
  }
}

// With 16 registers a tile has none to spare. Left to itself, GCC forms products ahead of their
// sums, or moves sums between registers, and then spills some.
template <class Vector>
ALNICO_INLINE Vector in_place(Vector sum) {
#if defined(__AVX2__) && !defined(ALNICO_WIDE_VECTORS)
  asm("" : "+v"(sum));
#endif
  return sum;
}

// Adds the products of one element of `a` and a vector of `b` to a vector of sums.
using MultiplyAdd = Vec (*)(const float* a, Vec b, Vec sums);

[[gnu::flatten, gnu::noinline, maybe_unused]] void finish_ragged_tile(const GemmTile& tile,
                                                                      const Vec* sums,
                                                                      int vectors) {
  for (int r = 0; r < tile.rows; ++r) {
    for_each_vector(tile.columns, [&](int64_t j, int64_t lanes) {
      finish_and_store(tile.c, r * tile.c_stride + j, j, lanes, sums[r * vectors + j / kLanes],
                       tile.finish);
    });
  }
}

template <MultiplyAdd multiply_add, int Rows, int Vectors>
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
      // Panels this wide stream from L2.
      if constexpr (kLanes == 16) {
        ALNICO_UNROLL
        for (int v = 0; v < Vectors; ++v)
          __builtin_prefetch(b + (kRowsAhead * Vectors + v) * kLanes);
      }

      each([&](int r, int v) {
        sums[r][v] = multiply_add(a[r] + k, load(b + v * kLanes), sums[r][v]);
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

  if (tile.columns < Vectors * kLanes) {
    Vec stored[Rows][Vectors];  // So that the sums themselves never need an address.
    each([&](int r, int v) { stored[r][v] = sums[r][v]; });
    return finish_ragged_tile(tile, stored[0], Vectors);
  }
  const auto [bias, residual, low, high] = tile.finish;
  if (bias) each([&](int r, int v) { sums[r][v] += load(bias + v * kLanes); });
  if (residual) each([&](int r, int v) { sums[r][v] += load(residual + r * stride + v * kLanes); });
  if (low != -kInfinity) each([&](int r, int v) { sums[r][v] = at_least(sums[r][v], splat(low)); });
  if (high != kInfinity) each([&](int r, int v) { sums[r][v] = at_most(sums[r][v], splat(high)); });
  each([&](int r, int v) { store(c + r * stride + v * kLanes, sums[r][v]); });
}

ALNICO_INLINE Vec add_product(const float* a, Vec b, Vec sums) {
  return in_place(fma(splat(*a), b, sums));
}

template <MultiplyAdd multiply_add, int Rows = kTileRows, int Vectors = kPanelVectors>
void gemm(const GemmTile& tile) {
  if constexpr (Rows > 1) {
    if (tile.rows < Rows) return gemm<multiply_add, Rows - 1, Vectors>(tile);
  }
  if constexpr (Vectors > 1) {
    if (tile.columns <= (Vectors - 1) * kLanes) return gemm<multiply_add, Rows, Vectors - 1>(tile);
  }
  gemm_tile<multiply_add, Rows, Vectors>(tile);
}

}  // namespace
}  // namespace alnico::cpu
