// The innermost loops for 8-bit integers, as a table that each instruction set fills in.
#pragma once

#include "backends/cpu/simd/quantized.h"

namespace alnico::cpu {

inline constexpr int kInt8TileRows = 4;
// Each 32-bit lane holds this many steps along the inner axis.
inline constexpr int kInt8Group = 4;

// c = a @ b - a_zero * column_sums - row_sums * b_zeros for one tile, with wrap-around.
struct Int8Tile {
  const uint8_t* a;  // Whole groups.
  const int8_t* b;   // [group][column of the panel][step]
  int64_t groups;
  int rows, columns;
  int32_t a_zero;
  const int32_t *row_sums, *column_sums, *b_zeros;  // The last two fill the panel.
  int32_t* c;
  int64_t c_stride;
  const int8_t* prefetch;  // A part of a later panel, laid out as `b`.
};

struct Int8Kernels {
  const char* name;
  int panel;
  bool signed_rows;  // Whether it reads `a` as int8.
  void (*gemm)(const Int8Tile&);
  // May be quicker, but needs the magnitudes of each pair of steps in `b` to sum to at most 128.
  void (*narrow_gemm)(const Int8Tile&);

  // The conversions from and to float32 on either side of a product.
  TileFunction to_int8, to_uint8, from_int32;

  const QuantizedKernels* quantized;  // For the same instruction set.
};

}  // namespace alnico::cpu
