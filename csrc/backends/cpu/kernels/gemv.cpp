#include "backends/cpu/kernels/gemv.h"

#include "backends/cpu/kernels/simd.h"
#include "core/half.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

constexpr int64_t kMaxSums = 2048;  // They stay in L1.
constexpr int64_t kDepthBlock = 512;
// Several rows of `x` take turns at this many lines of the matrix, while those are in L1.
constexpr int64_t kSharedLines = 8;

// Some columns of one matrix, whose rows or columns lie `stride` apart, and what multiplies them.
struct Strip {
  const float *x, *matrix;
  int64_t rows, depth, width, x_stride, stride;
};

void multiply_columns(float* sums, const Strip& s) {
  const int64_t lines = s.rows == 1 ? s.width : kSharedLines / 2;
  for (int64_t j = 0; j < s.width; j += lines) {
    for (int64_t r = 0; r < s.rows; ++r)
      simd().dot_rows(sums + r * s.width + j, s.x + r * s.x_stride, s.matrix + j * s.stride,
                      s.stride, std::min(lines, s.width - j), s.depth);
  }
}

void multiply_rows(float* sums, const Strip& s) {
  const int64_t count = s.rows * s.width, lines = s.rows == 1 ? kDepthBlock : kSharedLines;
  float partial[kMaxSums];
  std::fill_n(sums, count, 0.0f);
  for (int64_t top = 0; top < s.depth; top += kDepthBlock) {
    std::fill_n(partial, count, 0.0f);
    for (int64_t k = top; k < std::min(top + kDepthBlock, s.depth); k += lines) {
      for (int64_t r = 0; r < s.rows; ++r)
        simd().add_scaled_rows(partial + r * s.width, s.x + r * s.x_stride + k,
                               s.matrix + k * s.stride, s.stride, std::min(lines, s.depth - k),
                               s.width);
    }
    for (int64_t j = 0; j < count; ++j) sums[j] += partial[j];
  }
}

}  // namespace

bool suits_gemv(const Layout& matrices) {
  return matrices.strides.back() == 1 || matrices.strides[matrices.rank() - 2] == 1;
}

void gemv(const View& a, const View& matrices, const Shape& batch, float* out,
          const Epilogue& epilogue) {
  const Readable x = Readable::rows(a);
  const int64_t rows = x.shape[x.rank() - 2], depth = x.shape.back(),
                columns = matrices.shape.back();
  Shape x_shape = batch, matrix_shape = batch;
  x_shape.append({rows, depth});
  matrix_shape.append({depth, columns});
  const Layout x_layout = x.broadcast_to(x_shape),
               matrix_layout = matrices.broadcast_to(matrix_shape);
  const StridedLoop<2> members(batch, {&x_layout.strides, &matrix_layout.strides});
  const int64_t row_stride = matrices.strides[matrices.rank() - 2],
                column_stride = matrices.strides.back();

  // Long runs of a row keep the hardware's prefetcher going, so spans are as wide as they can be.
  const int64_t span = std::min(round_up(ceil_div(columns, available_threads()), 64),
                                kMaxSums / rows / 64 * 64),
                spans = ceil_div(columns, span);
  const auto run = [&](int64_t first, int64_t last) {
    for (int64_t task = first; task < last; ++task) {
      const int64_t member = task / spans, left = task % spans * span,
                    width = std::min(span, columns - left);
      const auto [x_offset, matrix_offset] = members.at(member);
      const Strip strip{x.data<float>() + x_offset,
                        matrices.data<float>() + matrix_offset + left * column_stride,
                        rows,
                        depth,
                        width,
                        x.strides[x.rank() - 2],
                        row_stride == 1 ? column_stride : row_stride};
      float sums[kMaxSums];
      row_stride == 1 ? multiply_columns(sums, strip) : multiply_rows(sums, strip);
      for (int64_t r = 0; r < rows; ++r) {
        const int64_t offset = (member * rows + r) * columns + left;
        simd().finish(out + offset, sums + r * width, width, epilogue.finish.at(left, offset));
        epilogue.activate(out + offset, 1, width, width);
      }
    }
  };
  parallel_for(members.size() * spans, rows * depth * std::min(span, columns) / 2, run);
}

void half_gemv(const View& rows, const View& vector, const View& out) {
  constexpr int64_t kRows = 64, kTerms = 4096;  // Of a task, and of a partial sum.
  const Readable matrix = Readable::contiguous(rows), x = Readable::contiguous(vector);
  const StoredFloats& kernels = *stored_floats(x.dtype);
  const int64_t depth = x.size();
  parallel_for(ceil_div(out.size(), kRows), kRows * depth / 2, [&](int64_t first, int64_t last) {
    float widened[kTerms], partials[kRows];
    for (int64_t top = first * kRows; top < last * kRows; top += kRows) {
      const int64_t count = std::min(kRows, out.size() - top);
      float sums[kRows] = {};
      for (int64_t k = 0; k < depth; k += kTerms) {
        const int64_t terms = std::min(kTerms, depth - k);
        const void* part = x.data<uint16_t>() + k;
        kernels.widen(widened, &part, terms);
        kernels.dot({widened, 0, 1, matrix.data<uint16_t>() + top * depth + k, depth, count, terms,
                     partials, 0});
        for (int64_t i = 0; i < count; ++i) sums[i] += partials[i];
      }
      for (int64_t i = 0; i < count; ++i)
        out.data<uint16_t>()[top + i] =
            x.dtype == DType::float16 ? Float16(sums[i]).bits : BFloat16(sums[i]).bits;
    }
  });
}

}  // namespace alnico::cpu
