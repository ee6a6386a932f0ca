#include "core/copy.h"

#include <cstring>

#include "core/strided_loop.h"
#include "core/threads.h"

namespace alnico {
namespace {

constexpr int64_t kBlock = 32;  // The side of a transposed block, whose rows all stay in L1.

template <int Size>
void copy_elements(std::byte* target, int64_t target_stride, const std::byte* source,
                   int64_t source_stride, int64_t count) {
  if (target_stride == 1 && source_stride == 0) {
    std::byte element[Size];
    std::memcpy(element, source, Size);
    for (int64_t i = 0; i < count; ++i) std::memcpy(target + i * Size, element, Size);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(target + i * target_stride * Size, source + i * source_stride * Size, Size);
  }
}

// Writes four target rows of four 4-byte elements from four source columns.
void transpose_4x4(std::byte* target, int64_t target_stride, const std::byte* source,
                   int64_t source_stride) {
  using Quad = uint32_t __attribute__((vector_size(16)));
  Quad q[4];
  for (int i = 0; i < 4; ++i) std::memcpy(&q[i], source + 4 * i * source_stride, sizeof(Quad));
  for (int round = 0; round < 2; ++round) {
    const Quad a = q[0], b = q[1], c = q[2], d = q[3];
    q[0] = __builtin_shufflevector(a, c, 0, 4, 1, 5);
    q[1] = __builtin_shufflevector(a, c, 2, 6, 3, 7);
    q[2] = __builtin_shufflevector(b, d, 0, 4, 1, 5);
    q[3] = __builtin_shufflevector(b, d, 2, 6, 3, 7);
  }
  for (int i = 0; i < 4; ++i) std::memcpy(target + 4 * i * target_stride, &q[i], sizeof(Quad));
}

// The target is contiguous along the last axis and the source along `row_axis`.
void transpose(const View& target, const View& source, int row_axis) {
  const int last = target.rank() - 1, size = size_of(target.dtype);
  const int64_t rows = target.shape[row_axis], columns = target.shape[last];
  const int64_t to_stride = target.strides[row_axis], from_stride = source.strides[last];
  Shape outer = target.shape;
  outer[row_axis] = outer[last] = 1;
  const StridedLoop<2> planes(outer, {&target.strides, &source.strides});
  // A block that is narrow one way is longer the other way.
  const int64_t tall = std::min(rows, kBlock * (kBlock / std::min(columns, kBlock)));
  const int64_t wide = std::min(columns, kBlock * (kBlock / std::min(rows, kBlock)));
  const int64_t down = ceil_div(rows, tall), across = ceil_div(columns, wide);

  parallel_for(planes.size() * down * across, tall * wide, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      const int64_t strip = across == 1 ? block : block / across,
                    plane = down == 1 ? strip : strip / down;
      const auto [to_plane, from_plane] = planes.at(plane);
      const int64_t row = (strip - plane * down) * tall, column = (block - strip * across) * wide;
      const int64_t height = std::min(tall, rows - row), width = std::min(wide, columns - column);
      const auto to = [&](int64_t i, int64_t j) {
        return target.data() + (to_plane + (row + i) * to_stride + column + j) * size;
      };
      const auto from = [&](int64_t i, int64_t j) {
        return source.data() + (from_plane + row + i + (column + j) * from_stride) * size;
      };
      const int64_t quad_height = size == 4 ? height / 4 * 4 : 0, quad_width = width / 4 * 4;
      for (int64_t i = 0; i < quad_height; i += 4) {
        for (int64_t j = 0; j < quad_width; j += 4) {
          transpose_4x4(to(i, j), to_stride, from(i, j), from_stride);
        }
      }
      // The edges that remain, each along its length.
      for (int64_t i = quad_height; i < height && quad_width > 0; ++i)
        copy_run(to(i, 0), 1, from(i, 0), from_stride, quad_width, size);
      for (int64_t j = quad_width; j < width; ++j)
        copy_run(to(0, j), to_stride, from(0, j), 1, height, size);
    }
  });
}

}  // namespace

void copy_run(std::byte* target, int64_t target_stride, const std::byte* source,
              int64_t source_stride, int64_t count, int size) {
  if (target_stride == 1 && source_stride == 1) {
    std::memcpy(target, source, count * size);
    return;
  }
  const auto copy_sized = size == 4   ? copy_elements<4>
                          : size == 8 ? copy_elements<8>
                          : size == 2 ? copy_elements<2>
                          : size == 1 ? copy_elements<1>
                                      : copy_elements<16>;
  copy_sized(target, target_stride, source, source_stride, count);
}

void copy(const View& target, const View& source) {
  if (target.size() == 0) return;
  const Shape order = target.memory_order();
  const Layout to = target.permuted(order), from = source.permuted(order);
  const StridedLoop<2> loop(to.shape, {&to.strides, &from.strides});
  const auto& steps = loop.inner().strides;

  if (steps[0] == 1 && steps[1] != 1 && steps[1] != 0) {
    View merged_to({to.dtype, {}, {}, to.offset}, target.base);
    View merged_from({from.dtype, {}, {}, from.offset}, source.base);
    int row_axis = -1;
    for (const auto& axis : loop.axes()) {
      if (axis.strides[1] == 1) row_axis = merged_to.rank();
      merged_to.shape.push_back(axis.length);
      merged_to.strides.push_back(axis.strides[0]);
      merged_from.strides.push_back(axis.strides[1]);
    }
    if (row_axis >= 0) return transpose(merged_to, merged_from, row_axis);
  }

  const int size = size_of(target.dtype);
  parallel_for(loop.size(), 1, [&](int64_t begin, int64_t end) {
    loop.for_each_run(begin, end, [&](const auto& at, int64_t count) {
      copy_run(target.data() + at[0] * size, steps[0], source.data() + at[1] * size, steps[1],
               count, size);
    });
  });
}

}  // namespace alnico
