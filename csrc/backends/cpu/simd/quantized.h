// The innermost loops for quantised weights, as a table that each instruction set fills in.
//
// Scales change at most once in each *unit* of 16 or 32 elements along a row, and activations that
// are rounded to int8 get a scale for each unit. Codes are unpacked eight at a time into two 32-bit
// words. Below 8 bits those are the even and the odd codes, which is how nibbles come apart, and
// activations are put into the same order.
#pragma once

#include "backends/cpu/simd/table.h"

namespace alnico::cpu {

// Rows of codes, packed as in core/bit_planes.h.
struct CodeRows {
  const uint8_t* codes;
  int64_t row_bytes, rows, length;
  int bits, unit, zero_point;
  // For each unit of each row, and readable for a vector beyond. The offsets may be null.
  const float *scales, *offsets;

  [[gnu::always_inline]] int64_t units() const { return length / unit; }
};

// A row of rounded activations is a list of 32-bit words. Each unit has its int8 elements, and then
// these three. Side by side, such rows are the panels of `gemm`.
enum UnitField {
  kUnitScale,       // A float.
  kUnitCorrection,  // An integer, which takes the codes' zero point out of the sum of products.
  kUnitTotal,       // A float: the sum of the rounded activations, which an offset multiplies.
  kUnitFields,
};
static constexpr int words_per_unit(int unit) { return unit / 4 + kUnitFields; }

// Scratch rows are padded to a multiple of this many elements, which is the widest step.
inline constexpr int kCodeStep = 128;

struct QuantizedKernels {
  int lanes;      // As many as the float kernels have, which pack the panels.
  int panel;      // The activation rows that `gemm` takes at once, which are whole vectors.
  int tile_rows;  // And the rows of codes.
  int gemv_rows;  // The most activation rows that `gemv` takes at once.

  // out[i] = integers[i] * factors[i / run], for int8 or uint8.
  void (*scale_runs)(float* out, const uint8_t* integers, bool is_signed, const float* factors,
                     int64_t runs, int64_t run);
  // Rows of the elements from `first` on, which is a multiple of kCodeStep.
  void (*dequantize)(const CodeRows&, int64_t first, int64_t count, float* out, int64_t stride);

  // Only the format of the codes matters to these two.
  void (*round_row)(const CodeRows&, const float* x, uint32_t* words);
  // Arranges a rounded row for `gemv`, in `length / 2` words and then a total for each unit.
  void (*arrange_row)(const CodeRows&, const uint32_t* words, uint32_t* arranged);
  // out[r * stride + j] = arranged row r . row j
  void (*gemv)(const CodeRows&, const uint32_t* arranged, int64_t arranged_stride, int rows,
               float* out, int64_t stride);

  // A byte for each code, in rows `stride` apart.
  void (*unpack)(const CodeRows&, uint8_t* out, int64_t stride);
  // out[j * stride + r] = unpacked row j . row r of the panel, for whole tiles of the rows of
  // codes. The panel has `vectors` of rows.
  void (*gemm)(const CodeRows& unpacked, const uint32_t* panel, int vectors, float* out,
               int64_t stride);
};

}  // namespace alnico::cpu
