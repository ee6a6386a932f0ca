// The blocked, threaded float32 matrix product behind matmul and every convolution but the
// depthwise.
#pragma once

#include <optional>

#include "backends/cpu/kernels/bf16.h"
#include "backends/cpu/kernels/epilogue.h"
#include "core/function_ref.h"

namespace alnico::cpu {

// A right operand is packed into panels of `simd().panel` columns, one after another.
int64_t packed_size(int64_t depth, int64_t columns);
// Packs each matrix of `b`, of shape (..., depth, columns), in row-major order of the batch axes.
void pack_matrices(float* packed, const View& b);

// The inverse, for one row-major matrix.
void unpack_matrix(const View& b, const float* packed);

// Packs one matrix, on this thread.
void pack_panels(float* packed, const float* b, int64_t depth, int64_t columns, int64_t row_stride,
                 int64_t column_stride);

// Up to this many rows, one task can take them all. A right operand that is used once is then
// better packed piece by piece, in that task's cache.
inline constexpr int64_t kFewRows = 512;

// A batch of products c = a @ b. A row of `a` is `segments` runs of `depth` adjacent elements.
struct Gemm {
  // How one product of the batch differs from the first.
  struct Member {
    int64_t a_offset = 0, b_offset = 0, c_offset = 0, bias_offset = 0;
  };

  // Some columns of one member's b, and of each segment the rows from `offset` on.
  struct Patch {
    int64_t b_offset, left, right, offset, depth;
  };

  int64_t batch, rows, columns, segments, depth;
  // Writes the start of segment s of row `first + r` to starts[s * count + r].
  FunctionRef<void(int64_t first, int64_t count, const float** starts)> locate_rows;
  FunctionRef<Member(int64_t index)> member;
  const float* b;
  float* c;
  int64_t c_stride;
  // If it is set, `b` is not, and each task packs what it needs.
  std::optional<FunctionRef<void(float* panels, const Patch&)>> pack = {};
  Elements elements = Elements::floats;
  // If `pack` reads a row-major matrix: its first element, and the distance between its rows.
  const float* source = nullptr;
  int64_t source_stride = 0;
};

// The order of the additions depends on the shapes alone, never on the thread count.
void gemm(const Gemm& product, const Epilogue& epilogue);

// For one part of the depth. Later parts add to the partial sums in `c`, and the last one clamps.
TileEpilogue partial_finish(const TileEpilogue& whole, const float* c, bool is_first, bool is_last);

// c = a @ b, or c += a @ b, on this thread, for the first `depth` rows of a packed b.
struct SmallProduct {
  const float* a;
  int64_t a_stride, rows;
  const float* b;
  int64_t packed_depth, depth, columns;
  float* c;
  int64_t c_stride;
  bool accumulates = false;
};
void multiply(const SmallProduct& product);

}  // namespace alnico::cpu
