// The innermost loops for 8-bit integers, as a table that each instruction set fills in.
#pragma once

#include "backends/cpu/simd/quantized.h"

namespace alnico::cpu {

// Turns a sum into a byte: round(clamp(sum * scale + bias, low, high)) + zero.
struct Requantization {
  const float *scales = nullptr, *biases = nullptr;  // For each column.
  float low = 0, high = 0;
  int32_t zero = 0;
};

// Rows of results, which are bytes if there are scales, and otherwise int32.
struct Int8Results {
  void* data;
  int64_t stride;
  Requantization requantization;

  [[gnu::always_inline]] Int8Results at(int64_t row, int64_t column) const {
    Int8Results part = *this;
    const bool are_bytes = requantization.scales;
    part.data = static_cast<char*>(data) + (row * stride + column) * (are_bytes ? 1 : 4);
    if (are_bytes) part.requantization.scales += column, part.requantization.biases += column;
    return part;
  }
};

// Rows of bytes, each in several segments: segment s of row r starts at starts[s * rows + r] +
// offset.
struct ByteRows {
  const uint8_t* const* starts;
  int64_t offset, rows, segments, length;
};

// a @ b - a_zero * column_sums - row_sums * b_zeros for one panel, with wrap-around.
struct Int8Panel {
  const uint8_t* a;  // From `gather`, with room for whole tiles.
  int64_t a_stride, rows;
  const int8_t* b;  // [group][column of the panel][step]
  int64_t groups;
  int columns;
  int32_t a_zero;
  const int32_t *column_sums, *b_zeros;  // They fill the panel.
  const int32_t* row_sums;               // Null if all of `b_zeros` are 0.
  Int8Results results;
  const int8_t* next_b;  // A panel that a later call needs.
};

// How bytes stand for integers.
struct ByteFormat {
  bool is_signed;
  int32_t zero;
};

// a * a_scale + b * b_scale, in the steps of the result.
struct Int8Sum {
  const uint8_t *a, *b;
  ByteFormat a_format, b_format;
  float a_scale, b_scale;
  Requantization requantization;  // Without its scales and biases.
};

struct Int8Kernels {
  const char* name;
  int panel, tile_rows;
  int group;         // The steps along the inner axis that a 32-bit lane of `a` holds: 4, or 2.
  int depth_step;    // The inner axis is padded to a multiple of this.
  bool signed_rows;  // Whether it reads `a` as int8.
  // Joins each row's segments as `gemm` reads them, with the bits of `flip` inverted.
  void (*gather)(uint8_t* out, int64_t row_bytes, const ByteRows&, uint8_t flip);
  void (*gemm)(const Int8Panel&);
  // The matrix units have none of the rest.
  // Quicker ones for weights in which the magnitudes of each pair of steps sum to at most 128, or
  // null.
  const Int8Kernels* narrow = nullptr;
  // A segment is a tap, and a row a pixel. The weights are integers, by tap and then by channel.
  void (*depthwise)(const ByteRows& cells, const float* weights, ByteFormat,
                    const Int8Results&) = nullptr;
  ByFilter<void (*)(const DepthwiseRow<uint8_t>&, ByteFormat, const Int8Results&)> depthwise_row =
      {};
  void (*add)(uint8_t* out, const Int8Sum&, int64_t count) = nullptr;
  const QuantizedKernels* quantized = nullptr;  // For the same instruction set.
};

}  // namespace alnico::cpu
