#include "core/copy.h"

#include <bit>
#include <cstring>
#include <tuple>

#include "core/memory.h"
#include "core/strided_loop.h"
#include "core/threads.h"
#include "core/widest.h"

namespace alnico {
namespace {

constexpr int64_t kBlock = 64;  // The side of a transposed block.
constexpr int kWidest = 16;

constexpr int kVectorBytes = 16;

template <int Size>
using WordOf = std::tuple_element_t<std::countr_zero<unsigned>(Size),
                                    std::tuple<uint8_t, uint16_t, uint32_t, uint64_t, __int128>>;

// With strides that are known, the compiler finds the shuffles.
template <int Size, int SourceStride>
void gather_evenly(std::byte* __restrict target, const std::byte* __restrict source,
                   int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    WordOf<Size> element;
    std::memcpy(&element, source + i * SourceStride * Size, Size);
    std::memcpy(target + i * Size, &element, Size);
  }
}

template <int Size>
void copy_elements(std::byte* target, int64_t target_stride, const std::byte* source,
                   int64_t source_stride, int64_t count) {
  if (target_stride == 1) {
    if (source_stride == 0) return widest<gather_evenly<Size, 0>>()(target, source, count);
    if (source_stride == -1) return widest<gather_evenly<Size, -1>>()(target, source, count);
    if (source_stride == 2) return widest<gather_evenly<Size, 2>>()(target, source, count);
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(target + i * target_stride * Size, source + i * source_stride * Size, Size);
}

// A matrix whose rows are contiguous in the target, and its columns in the source.
struct CopyBlock {
  std::byte* target;
  const std::byte* source;
  int64_t row_bytes,
      column_bytes;  // From one row of the target, or column of the source, to the next.
  int64_t height, width;
};

// Interleaving the two halves of a square, log2(side) times, transposes it.
template <int Size, size_t... I>
void transpose_square(std::byte* target, int64_t row_bytes, const std::byte* source,
                      int64_t column_bytes, std::index_sequence<I...>) {
  constexpr int kSide = sizeof...(I);
  typedef WordOf<Size> Line __attribute__((vector_size(kVectorBytes)));
  Line lines[kSide];
  (std::memcpy(&lines[I], source + int64_t{I} * column_bytes, sizeof(Line)), ...);
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
    const Line before[] = {lines[I]...};
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      const Line a = before[i], b = before[i + kSide / 2];
      lines[2 * i] = __builtin_shufflevector(a, b, (I / 2 + I % 2 * kSide)...);
      lines[2 * i + 1] = __builtin_shufflevector(a, b, (kSide / 2 + I / 2 + I % 2 * kSide)...);
    }
  }
  (std::memcpy(target + int64_t{I} * row_bytes, &lines[I], sizeof(Line)), ...);
}

// Between the pixels of an image and its planes.
template <int Size, int Channels, bool kSplits>
void shuffle_channels(std::byte* __restrict target, const std::byte* __restrict source,
                      int64_t plane_bytes, int64_t pixels) {
#if !defined(__clang__)
#pragma GCC ivdep
#endif
  for (int64_t i = 0; i < pixels; ++i) {
#pragma GCC unroll 4
    for (int c = 0; c < Channels; ++c) {
      const int64_t in_plane = c * plane_bytes + i * Size, in_pixel = (i * Channels + c) * Size;
      WordOf<Size> element;
      std::memcpy(&element, source + (kSplits ? in_pixel : in_plane), Size);
      std::memcpy(target + (kSplits ? in_plane : in_pixel), &element, Size);
    }
  }
}

template <int Size, int Channels>
bool try_channels(const CopyBlock& b) {
  if (b.height == Channels && b.column_bytes == Channels * Size) {
    widest<shuffle_channels<Size, Channels, true>>()(b.target, b.source, b.row_bytes, b.width);
  } else if (b.width == Channels && b.row_bytes == Channels * Size) {
    widest<shuffle_channels<Size, Channels, false>>()(b.target, b.source, b.column_bytes, b.height);
  } else {
    return false;
  }
  return true;
}

// Too many short runs cross a block for the processor to foresee them, so this prefetches `next`.
template <int Size>
void transpose_block(CopyBlock block, const CopyBlock& next) {
  if constexpr (Size < kWidest) {
    if (try_channels<Size, 2>(block) || try_channels<Size, 3>(block) ||
        try_channels<Size, 4>(block))
      return;
  }
  constexpr int kStep = kVectorBytes / Size, kStepsPerLine = kAlignment / kVectorBytes;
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
    // The squares along a cache line share the work of fetching its rows.
    for (int k = j / kStep % kStepsPerLine; k < kStep; k += kStepsPerLine)
      prefetch(to(i + k, j), target_lead);
    for (int k = i / kStep % kStepsPerLine; k < kStep; k += kStepsPerLine)
      prefetch(from(i, j + k), source_lead);
    if constexpr (kStep > 1) {
      transpose_square<Size>(to(i, j), block.row_bytes, from(i, j), block.column_bytes,
                             std::make_index_sequence<kStep>());
    } else {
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

void copy_rows(StridedRows<std::byte> target, StridedRows<const std::byte> source, int64_t rows,
               int64_t count, int size) {
  constexpr int64_t kShortRun = 12, kCrossedRows = 512;  // As many rows stay in L1.
  const auto copy_from = [&](int64_t row, int64_t column, int64_t target_stride,
                             int64_t source_stride, int64_t length) {
    copy_run(target.data + (row * target.row_stride + column * target.column_stride) * size,
             target_stride,
             source.data + (row * source.row_stride + column * source.column_stride) * size,
             source_stride, length, size);
  };
  if (count > kShortRun || rows <= count) {
    for (int64_t row = 0; row < rows; ++row)
      copy_from(row, 0, target.column_stride, source.column_stride, count);
    return;
  }
  for (int64_t top = 0; top < rows; top += kCrossedRows) {
    for (int64_t column = 0; column < count; ++column)
      copy_from(top, column, target.row_stride, source.row_stride,
                std::min(kCrossedRows, rows - top));
  }
}

void copy(const View& target, const View& source) {
  constexpr int64_t kFewElements = 4096;
  const int64_t count = target.size();
  const int size = size_of(target.dtype);
  if (count == 0) return;
  if (count <= kFewElements && target.is_contiguous() && source.is_contiguous())
    return copy_run(target.data(), 1, source.data(), 1, count, size);

  const Shape order = target.memory_order();
  const Layout to = target.permuted(order), from = source.permuted(order);
  const StridedLoop<2> loop(to.shape, {&to.strides, &from.strides});
  if (transpose(target, source, loop)) return;
  const auto &down = loop.rows().strides, &across = loop.inner().strides;
  parallel_for(count, 1, [&](int64_t begin, int64_t end) {
    loop.for_each_block(begin, end, [&](const auto& at, int64_t rows, int64_t length) {
      copy_rows({target.data() + at[0] * size, down[0], across[0]},
                {source.data() + at[1] * size, down[1], across[1]}, rows, length, size);
    });
  });
}

}  // namespace alnico
