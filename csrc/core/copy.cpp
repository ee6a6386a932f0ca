#include "core/copy.h"

#include <bit>
#include <cstring>

#include "core/memory.h"
#include "core/strided_loop.h"
#include "core/threads.h"

namespace alnico {
namespace {

constexpr int64_t kBlock = 64;  // The side of a transposed block.
constexpr int kWidest = 16;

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

// A matrix whose rows are contiguous in the target, and its columns in the source.
struct CopyBlock {
  std::byte* target;
  const std::byte* source;
  int64_t row_bytes,
      column_bytes;  // From one row of the target, or column of the source, to the next.
  int64_t height, width;
};

void transpose_4x4(std::byte* target, int64_t row_bytes, const std::byte* source,
                   int64_t column_bytes) {
  using Quad = uint32_t __attribute__((vector_size(16)));
  Quad q[4];
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) std::memcpy(&q[i], source + i * column_bytes, sizeof(Quad));
#pragma GCC unroll 2
  for (int round = 0; round < 2; ++round) {
    const Quad a = q[0], b = q[1], c = q[2], d = q[3];
    q[0] = __builtin_shufflevector(a, c, 0, 4, 1, 5);
    q[1] = __builtin_shufflevector(a, c, 2, 6, 3, 7);
    q[2] = __builtin_shufflevector(b, d, 0, 4, 1, 5);
    q[3] = __builtin_shufflevector(b, d, 2, 6, 3, 7);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) std::memcpy(target + i * row_bytes, &q[i], sizeof(Quad));
}

// Too many short runs cross a block for the processor to foresee them, so this prefetches `next`.
template <int Size>
void transpose_block(CopyBlock block, const CopyBlock& next) {
  constexpr int kStep = Size == 4 ? 4 : 1, kStepsPerLine = kAlignment / (kStep * Size);
  const auto to = [&](int64_t i, int64_t j) {
    return block.target + i * block.row_bytes + j * Size;
  };
  const auto from = [&](int64_t i, int64_t j) {
    return block.source + j * block.column_bytes + i * Size;
  };
  const intptr_t target_lead = next.target - block.target, source_lead = next.source - block.source;
  const auto prefetch = [](const std::byte* address, intptr_t lead) {
    __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<intptr_t>(address) + lead), 0, 2);
  };
  const auto step = [&](int64_t i, int64_t j) {
    if constexpr (kStep == 4) {
      prefetch(to(i + (j >> 2 & 3), j), target_lead);
      prefetch(from(i, j + (i >> 2 & 3)), source_lead);
      transpose_4x4(to(i, j), block.row_bytes, from(i, j), block.column_bytes);
    } else {
      if (((i + j) & (kStepsPerLine - 1)) == 0) {
        prefetch(to(i, j), target_lead);
        prefetch(from(i, j), source_lead);
      }
      std::memcpy(to(i, j), from(i, j), Size);
    }
  };
  // Runs that lie far apart compete for the same sets of the cache, so each is finished at once.
  const int64_t height = block.height / kStep * kStep, width = block.width / kStep * kStep;
  if (std::abs(block.row_bytes) > std::abs(block.column_bytes)) {
    for (int64_t i = 0; i < height; i += kStep) {
      for (int64_t j = 0; j < width; j += kStep) step(i, j);
    }
  } else {
    for (int64_t j = 0; j < width; j += kStep) {
      for (int64_t i = 0; i < height; i += kStep) step(i, j);
    }
  }
  // The edges that remain, each along its length.
  for (int64_t i = height; i < block.height; ++i) {
    for (int64_t j = 0; j < width; ++j) std::memcpy(to(i, j), from(i, j), Size);
  }
  for (int64_t j = width; j < block.width; ++j) {
    for (int64_t i = 0; i < block.height; ++i) std::memcpy(to(i, j), from(i, j), Size);
  }
}

// Copies block by block, if the target and the source are contiguous along different axes. A short
// run that is contiguous in both counts as one element.
bool transpose(const View& target, const View& source, const StridedLoop<2>& loop) {
  auto axes = loop.axes();
  const int size = size_of(target.dtype);
  int64_t run = 1;
  if (axes.back().strides[0] == 1 && axes.back().strides[1] == 1) {
    run = axes.back().length;
    if (axes.size() < 3 || run * size > kWidest || !std::has_single_bit<uint64_t>(run))
      return false;
    axes.pop_back();
  }
  const auto columns = axes.back();
  axes.pop_back();
  const auto rows = std::ranges::find(axes, run, [](auto& axis) { return axis.strides[1]; });
  if (columns.strides[0] != run || columns.strides[1] == 0 || rows == axes.end()) return false;

  Shape outer, to_strides, from_strides;
  for (const auto& axis : axes) {
    outer.push_back(&axis == rows ? 1 : axis.length);
    to_strides.push_back(axis.strides[0] * size);
    from_strides.push_back(axis.strides[1] * size);
  }
  const StridedLoop<2> planes(outer, {&to_strides, &from_strides});
  const int64_t element = run * size, side = element == kWidest ? kBlock / 2 : kBlock;
  // A block that is narrow one way is longer the other way.
  const int64_t tall = std::min(rows->length, side * (side / std::min(columns.length, side)));
  const int64_t wide = std::min(columns.length, side * (side / std::min(rows->length, side)));
  const int64_t down = ceil_div(rows->length, tall), across = ceil_div(columns.length, wide);
  const auto block_at = [&](int64_t index) -> CopyBlock {
    const int64_t strip = across == 1 ? index : index / across,
                  plane = down == 1 ? strip : strip / down;
    const int64_t i = (strip - plane * down) * tall, j = (index - strip * across) * wide;
    const int64_t row_bytes = rows->strides[0] * size, column_bytes = columns.strides[1] * size;
    const auto [to, from] = planes.at(plane);
    return {target.data() + to + i * row_bytes + j * element,
            source.data() + from + j * column_bytes + i * element,
            row_bytes,
            column_bytes,
            std::min(tall, rows->length - i),
            std::min(wide, columns.length - j)};
  };

  constexpr void (*kBySize[])(CopyBlock, const CopyBlock&) = {
      transpose_block<1>, transpose_block<2>, transpose_block<4>, transpose_block<8>,
      transpose_block<16>};
  const auto copy_block = kBySize[std::countr_zero<uint64_t>(element)];
  parallel_for(planes.size() * down * across, tall * wide * run, [&](int64_t begin, int64_t end) {
    CopyBlock next = block_at(begin);
    while (begin < end) {
      const CopyBlock block = next;
      if (++begin < end) next = block_at(begin);
      copy_block(block, next);
    }
  });
  return true;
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

  if (transpose(target, source, loop)) return;

  const int size = size_of(target.dtype);
  parallel_for(loop.size(), 1, [&](int64_t begin, int64_t end) {
    loop.for_each_run(begin, end, [&](const auto& at, int64_t count) {
      copy_run(target.data() + at[0] * size, steps[0], source.data() + at[1] * size, steps[1],
               count, size);
    });
  });
}

}  // namespace alnico
