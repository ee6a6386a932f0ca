// A vector times a matrix that is read in place. Memory sets the pace, so packing would not pay.
#pragma once

#include "backends/cpu/simd/rows.h"

namespace alnico::cpu {
namespace {

[[gnu::flatten]] void dot_rows(float* out, const float* x, const float* matrix, int64_t stride,
                               int64_t rows, int64_t length) {
  for (int64_t r = 0; r < rows; ++r, matrix += stride) {
    out[r] = fold<add>(length, 0, [&](int64_t i, int64_t lanes) {
      prefetch_ahead(matrix + i);
      return load(matrix + i, lanes) * load(x + i, lanes);
    })[0];
  }
}

template <int Rows>
ALNICO_INLINE void add_rows(float* out, const float* x, const float* matrix, int64_t stride,
                            int64_t length) {
  for_each_vector(length, [&](int64_t i, int64_t lanes) {
    Vec sum = load(matrix + i, lanes) * x[0];
    ALNICO_UNROLL
    for (int r = 1; r < Rows; ++r) sum = fma(load(matrix + r * stride + i, lanes), x[r], sum);
    store(out + i, load(out + i, lanes) + sum, lanes);
  });
}

[[gnu::flatten]] void add_scaled_rows(float* out, const float* x, const float* matrix,
                                      int64_t stride, int64_t rows, int64_t length) {
  int64_t r = 0;
  for (; r + 8 <= rows; r += 8) add_rows<8>(out, x + r, matrix + r * stride, stride, length);
  for (; r < rows; ++r) add_rows<1>(out, x + r, matrix + r * stride, stride, length);
}

}  // namespace
}  // namespace alnico::cpu
