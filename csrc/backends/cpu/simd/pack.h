// Packing operands for the matrix microkernel.
#pragma once

#include "backends/cpu/simd/table.h"
#include "backends/cpu/simd/vector.h"

namespace alnico::cpu {
namespace {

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
