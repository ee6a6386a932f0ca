#include "backends/cpu/kernels/gemv.h"

#include "backends/cpu/kernels/simd.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

constexpr int64_t kMaxSpan = 2048;  // Columns whose sums stay in L1.
constexpr int64_t kDepthBlock = 512;

}  // namespace

bool suits_gemv(const Layout& matrices) {
  return matrices.strides.back() == 1 || matrices.strides[matrices.rank() - 2] == 1;
}

void gemv(const View& vectors, const View& matrices, const Shape& batch, float* out,
          const Epilogue& epilogue) {
  const Simd& set = simd();
  const Readable x = Readable::rows(vectors);
  const int64_t depth = x.shape.back(), columns = matrices.shape.back();
  const int64_t row_stride = matrices.strides[matrices.rank() - 2],
                column_stride = matrices.strides.back();
  Shape x_shape = batch, matrix_shape = batch;
  x_shape.push_back(depth);
  matrix_shape.append({depth, columns});
  const Layout x_layout = x.broadcast_to(x_shape),
               matrix_layout = matrices.broadcast_to(matrix_shape);
  const StridedLoop<2> members(batch, {&x_layout.strides, &matrix_layout.strides});

  // Long runs of a row keep the hardware's prefetcher going, so spans are as wide as they can be.
  const int64_t span = std::min(round_up(ceil_div(columns, available_threads()), 64), kMaxSpan),
                spans = ceil_div(columns, span);
  parallel_for(members.size() * spans, depth * std::min(span, columns) / 2,
               [&](int64_t first, int64_t last) {
                 for (int64_t task = first; task < last; ++task) {
                   const int64_t member = task / spans, left = task % spans * span,
                                 width = std::min(span, columns - left);
                   const auto [x_offset, matrix_offset] = members.at(member);
                   const float* const vector = x.data<float>() + x_offset;
                   const float* const matrix =
                       matrices.data<float>() + matrix_offset + left * column_stride;
                   float sums[kMaxSpan], partial[kMaxSpan];
                   if (row_stride == 1) {
                     set.dot_rows(sums, vector, matrix, column_stride, width, depth);
                   } else {
                     std::fill_n(sums, width, 0.0f);
                     for (int64_t top = 0; top < depth; top += kDepthBlock) {
                       std::fill_n(partial, width, 0.0f);
                       set.add_scaled_rows(partial, vector + top, matrix + top * row_stride,
                                           row_stride, std::min(kDepthBlock, depth - top), width);
                       for (int64_t j = 0; j < width; ++j) sums[j] += partial[j];
                     }
                   }
                   const int64_t offset = member * columns + left;
                   set.finish(out + offset, sums, width, epilogue.finish.at(left, offset));
                   epilogue.activate(out + offset, 1, width, width);
                 }
               });
}

}  // namespace alnico::cpu
