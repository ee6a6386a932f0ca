#include "backends/cpu/kernels/gemm.h"

#include <vector>

#include "backends/cpu/kernels/amx.h"
#include "backends/cpu/kernels/simd.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

constexpr int64_t kResidentBytes = 256 << 10;  // What each operand may keep in L2.
constexpr int64_t kMinRows = 8 * kTileRows;    // Enough to pay for reading a panel from L2.
constexpr int64_t kTasksPerThread = 8;
constexpr int64_t kMinTaskWork = 256 << 10;  // Multiplications.

constexpr int64_t kElementBytes = sizeof(float);
constexpr int64_t kMaxShortBlocks = 8;  // How often a short block may hold kMinRows.
constexpr int64_t kMinTallRows = 3 * kMinRows, kMaxTallRows = 6 * kMinRows;
constexpr int64_t kMinPrefetchingTiles = 4;  // Fewer cannot keep up with fetching a whole panel.

// Rows of `a` that lie a multiple of this many elements apart share a few sets of L1.
constexpr int64_t kAliasingPitch = 512;
constexpr int64_t kNarrowPanel = 16;      // The widest panel that stays in L1.
constexpr int64_t kMinCopiedPanels = 32;  // As many passes over the rows pay for their copy.
constexpr int64_t kCopiedDepth = 256, kCopiedColumns = 2048;
constexpr int64_t kCopiedPitch = kCopiedDepth + kAlignment / kElementBytes;  // One line askew.

struct PatchSize {
  int64_t depth, columns;
};

constexpr PatchSize kWidePatch = {32, 1024};
constexpr PatchSize kDeepPatch = {288, 256};  // 32 channels of a 3x3 filter.
constexpr int64_t kMemoryBoundRows = 4 * kTileRows;

// With few rows, reading b sets the pace, and that is quickest in long runs.
PatchSize patch_size(const Gemm& g) {
  return g.source && g.rows <= kMemoryBoundRows ? kWidePatch : kDeepPatch;
}

// The length of a panel's rows, given the columns that remain.
int64_t panel_width(const Simd& set, int64_t columns) {
  return columns >= set.panel ? set.panel : round_up(columns, set.lanes);
}

// A count cut into nearly equal parts.
class Split {
 public:
  Split() = default;
  Split(int64_t total, int64_t parts)
      : parts_(parts), size_(total / parts), larger_(total % parts) {}

  int64_t total() const { return start(parts_); }
  int64_t parts() const { return parts_; }
  int64_t start(int64_t part) const { return part * size_ + std::min(part, larger_); }
  int64_t size(int64_t part) const { return size_ + (part < larger_); }

 private:
  int64_t parts_, size_, larger_;
};

// What the microkernel takes of the depth in one go: several whole segments, or part of one.
struct DepthBlock {
  int64_t segment, segments, offset, depth;
};
using DepthBlocks = SmallVector<DepthBlock, 16>;

DepthBlocks split_depth(const Gemm& g, int64_t limit) {
  // A filter is packed a few channels at a time, with all their taps.
  if (g.pack) limit = std::max<int64_t>(patch_size(g).depth / g.segments, 1);
  const int64_t segments_per_block =
      g.pack ? g.segments : std::max<int64_t>(limit / std::max<int64_t>(g.depth, 1), 1);
  const Split across(g.segments, ceil_div(g.segments, segments_per_block));
  const Split within(g.depth, std::max<int64_t>(ceil_div(g.depth, limit), 1));
  DepthBlocks blocks;
  for (int64_t i = 0; i < across.parts(); ++i) {
    for (int64_t j = 0; j < within.parts(); ++j) {
      blocks.push_back({across.start(i), across.size(i), within.start(j), within.size(j)});
    }
  }
  return blocks;
}

// A narrow panel stays in L1, unless rows of `a` that share a few of its sets push it out. Blocks
// of such rows are copied closer together, if enough panels pass over them to pay for that.
bool copies_rows(const Gemm& g, const Simd& set) {
  const bool rows_alias = g.segments == 1 && g.depth > 0 && g.depth % kAliasingPitch == 0;
  const bool pays = g.rows >= kMinTallRows && g.columns >= kMinCopiedPanels * set.panel;
  return set.panel <= kNarrowPanel && !g.pack && rows_alias && pays;
}

int64_t full_depth(const Gemm& g) { return std::max<int64_t>(g.segments * g.depth, 1); }

bool b_stays_in_cache(const Gemm& g) {
  if (g.pack || g.rows < g.columns) return false;
  return packed_size(full_depth(g), g.columns) * kElementBytes <= 2 * kResidentBytes;
}

// When all of b stays in L2, short blocks of rows stream past it. Otherwise blocks are as tall as
// L2 allows, since each one reads b from memory again.
int64_t block_height(const Gemm& g, const Simd& set) {
  if (g.pack) return kFewRows;
  if (b_stays_in_cache(g)) {
    const int64_t work = kMinRows * full_depth(g) * g.columns;
    return kMinRows * std::clamp<int64_t>(kMinTaskWork / work, 1, kMaxShortBlocks);
  }
  const int64_t row_bytes = kElementBytes * std::min<int64_t>(full_depth(g), set.depth_block);
  return std::clamp(kResidentBytes / row_bytes, kMinTallRows, kMaxTallRows);
}

int64_t block_width(const Gemm& g, const Simd& set, int64_t height) {
  if (g.pack) return patch_size(g).columns;
  if (copies_rows(g, set)) return kCopiedColumns;
  return kResidentBytes / (kElementBytes * height);
}

// Cuts a product into tasks, each a block of the result, and runs them.
class Blocking {
 public:
  explicit Blocking(const Gemm& g)
      : g_(g),
        set_(simd()),
        microkernel_(g.elements == Elements::bf16 ? bf16_kernels().gemm : set_.gemm),
        copies_rows_(copies_rows(g, set_)),
        depth_blocks_(split_depth(g, copies_rows_ ? kCopiedDepth : set_.depth_block)),
        shares_rows_(g.batch > 1 && g.member(1).c_offset < g.c_stride) {
    tiles_ = {g.rows, ceil_div(g.rows, kTileRows)};
    row_blocks_ = {tiles_.parts(), ceil_div(g.rows, block_height(g, set_))};
    const int64_t width = block_width(g, set_, ceil_div(g.rows, row_blocks_.parts()));
    const int64_t panels = ceil_div(g.columns, set_.panel);
    column_blocks_ = {panels, ceil_div(panels, std::max<int64_t>(width / set_.panel, 1))};
    share_among(available_threads());
  }

  int64_t tasks() const { return g_.batch * row_blocks_.parts() * column_blocks_.parts(); }

  void run(int64_t index, const Epilogue& epilogue) const {
    const Task task = locate(index);
    const int64_t top = tiles_.start(task.first_tile), rows = tiles_.start(task.last_tile) - top;
    const Buffer starts(rows * g_.segments * sizeof(float*));
    g_.locate_rows(top, rows, starts.data<const float*>());
    // Between them, the tiles of a panel fetch the part of b that comes next.
    const int64_t fetching = std::max(task.last_tile - task.first_tile, kMinPrefetchingTiles);
    const int prefetch_step = g_.pack ? 0 : ceil_div(kElementBytes * set_.panel, fetching);
    const int64_t corner = task.member.c_offset + top * g_.c_stride;

    const int64_t width = task.right - task.left;
    const int64_t patch_depth = g_.segments * depth_blocks_[0].depth;
    const Buffer patch =
        g_.pack ? Buffer(packed_size(patch_depth, width) * kElementBytes) : Buffer();
    const Buffer copies = copies_rows_ ? Buffer(rows * kCopiedPitch * sizeof(float)) : Buffer();
    std::vector<const float*> copied(copies_rows_ ? rows : 0);
    for (size_t r = 0; r < copied.size(); ++r) copied[r] = copies.data<float>() + r * kCopiedPitch;

    for (const DepthBlock& block : depth_blocks_) {
      const int64_t a_offset = task.member.a_offset + block.offset;
      if (copies_rows_)
        set_.gather_rows(copies.data<float>(), kCopiedPitch, starts.data<const float*>(), a_offset,
                         rows, block.depth);
      if (g_.pack)
        (*g_.pack)(patch.data<float>(),
                   {task.member.b_offset, task.left, task.right, block.offset, block.depth});
      const bool is_first = &block == depth_blocks_.begin();
      const bool is_last = &block == &depth_blocks_.back();
      const TileEpilogue finish = partial_finish(epilogue.finish, g_.c, is_first, is_last);

      // Each tile fetches one row of the next patch.
      int64_t next_row = block.offset + block.depth;
      const int64_t last_row = g_.source && !is_last ? next_row + (&block)[1].depth : 0;

      for (int64_t column = task.left; column < task.right; column += set_.panel) {
        GemmTile tile;
        tile.a = copies_rows_ ? copied.data() : starts.data<const float*>() + block.segment * rows;
        tile.a_stride = rows;
        tile.a_offset = copies_rows_ ? 0 : a_offset;
        tile.segments = block.segments;
        tile.depth = block.depth;
        tile.b = g_.pack ? patch.data<float>() + (column - task.left) * block.segments * block.depth
                         : panel(task, column, block);
        tile.columns = std::min<int64_t>(set_.panel, g_.columns - column);
        tile.c_stride = g_.c_stride;
        tile.prefetch = reinterpret_cast<const char*>(
            g_.pack ? tile.b : panel_after(index, task, column, block));
        tile.prefetch_step = prefetch_step;

        int64_t offset = corner + column;
        for (int64_t t = task.first_tile; t < task.last_tile; ++t) {
          const int height = tiles_.size(t);
          tile.rows = height;
          tile.c = g_.c + offset;
          tile.finish = finish.at(task.member.bias_offset + column, offset);
          if (next_row < last_row) {
            tile.prefetch = reinterpret_cast<const char*>(
                g_.source + task.member.b_offset + next_row++ * g_.source_stride + task.left);
            tile.prefetch_step = ceil_div(kElementBytes * width, block.depth);
          }
          microkernel_(tile);
          tile.a += height;
          tile.prefetch += prefetch_step * block.segments * block.depth;
          offset += height * g_.c_stride;
        }
      }
    }
    epilogue.activate(g_.c + corner + task.left, rows, width, g_.c_stride);
  }

 private:
  struct Task {
    Gemm::Member member;
    int64_t first_tile, last_tile, left, right;
  };

  // Cuts the blocks that suit the caches further, to keep every thread busy.
  void share_among(int64_t threads) {
    const double work =
        1.0 * g_.batch * std::max<int64_t>(g_.rows, kTileRows) * g_.columns * full_depth(g_);
    const int64_t most_tasks = threads == 1 ? 1 : threads * kTasksPerThread;
    const auto wanted = static_cast<int64_t>(std::min<double>(most_tasks, work / kMinTaskWork));
    if (b_stays_in_cache(g_)) return refine(row_blocks_, wanted, threads);

    if (g_.pack) {
      // Wide patches read `a` fewer times, and `b` in longer runs.
      const int64_t patches_per_thread = g_.source ? 1 : 2;
      refine(column_blocks_, std::min(wanted, patches_per_thread * threads), threads);
    } else {
      // Threads that share out the rows keep them in their own caches from product to product.
      if (g_.batch == 1 && g_.rows >= kMinRows * threads)
        refine(row_blocks_, std::min(wanted, threads * column_blocks_.parts()), threads);
      refine(column_blocks_, wanted, threads);
    }
    refine(row_blocks_, std::min(wanted, threads), threads);
  }

  // Cuts finer until there are enough tasks, and they share out evenly.
  void refine(Split& split, int64_t wanted, int64_t threads) {
    const auto is_uneven = [&] {
      return wanted >= threads && tasks() % threads != 0 && tasks() < kTasksPerThread * threads;
    };
    while (split.parts() < split.total() && (tasks() < wanted || is_uneven())) {
      split = {split.total(), split.parts() + 1};
    }
  }

  Task locate(int64_t index) const {
    const int64_t strip = index / column_blocks_.parts(), column = index % column_blocks_.parts();
    const int64_t member = shares_rows_ ? strip % g_.batch : strip / row_blocks_.parts(),
                  row = shares_rows_ ? strip / g_.batch : strip % row_blocks_.parts();
    return {g_.member(member), row_blocks_.start(row), row_blocks_.start(row + 1),
            column_blocks_.start(column) * set_.panel,
            std::min(column_blocks_.start(column + 1) * set_.panel, g_.columns)};
  }

  const float* panel(const Task& task, int64_t column, const DepthBlock& block) const {
    const int64_t width = panel_width(set_, g_.columns - column);
    return g_.b + task.member.b_offset + column * g_.segments * g_.depth +
           (block.segment * g_.depth + block.offset) * width;
  }

  // The part of a packed b that this thread will most likely need next.
  const float* panel_after(int64_t index, const Task& task, int64_t column,
                           const DepthBlock& block) const {
    if (column + set_.panel < task.right) return panel(task, column + set_.panel, block);
    if (&block != &depth_blocks_.back()) return panel(task, task.left, (&block)[1]);
    if (index + 1 == tasks()) return panel(task, column, block);
    const Task after = locate(index + 1);
    return panel(after, after.left, depth_blocks_[0]);
  }

  const Gemm& g_;
  const Simd& set_;
  void (*microkernel_)(const GemmTile&);
  bool copies_rows_;
  DepthBlocks depth_blocks_;
  // The members lie side by side in c, as a convolution's groups do, so one thread takes them all.
  bool shares_rows_;
  Split tiles_, row_blocks_, column_blocks_;  // Of rows, tiles and panels.
};

}  // namespace

int64_t packed_size(int64_t depth, int64_t columns) {
  return checked_multiply(depth, round_up(columns, simd().lanes));
}

void pack_matrices(float* packed, const View& b) {
  const Simd& set = simd();
  const int axis = b.rank() - 2;
  const int64_t depth = b.shape[axis], columns = b.shape[axis + 1];
  const int64_t row_stride = b.strides[axis], column_stride = b.strides[axis + 1];
  const StridedLoop<1> batch(b.shape.slice(0, axis), {&b.strides});
  // A task reads along memory: a few whole rows of a row-major matrix, and otherwise one panel.
  constexpr int64_t kRowsPerTask = 16;
  const int64_t height = std::max<int64_t>(column_stride == 1 ? kRowsPerTask : depth, 1);
  const int64_t width = column_stride == 1 ? std::max<int64_t>(columns, 1) : set.panel;
  const int64_t across = ceil_div(columns, width), blocks = ceil_div(depth, height) * across;
  parallel_for(batch.size() * blocks, height * width, [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      const int64_t matrix = i / blocks, top = i % blocks / across * height,
                    left = i % across * width;
      const float* const source = b.data<float>() + batch.at(matrix)[0] + top * row_stride;
      float* const target = packed + matrix * packed_size(depth, columns);
      for (int64_t j = left; j < std::min(left + width, columns); j += set.panel) {
        set.pack(target + j * depth + top * panel_width(set, columns - j),
                 source + j * column_stride, std::min(height, depth - top),
                 std::min<int64_t>(set.panel, columns - j), row_stride, column_stride);
      }
    }
  });
}

void unpack_matrix(const View& b, const float* packed) {
  const Simd& set = simd();
  const int64_t depth = b.shape[0], columns = b.shape[1];
  parallel_for(depth, columns, [&](int64_t first, int64_t last) {
    for (int64_t k = first; k < last; ++k) {
      for (int64_t j = 0; j < columns; j += set.panel) {
        std::copy_n(packed + j * depth + k * panel_width(set, columns - j),
                    std::min<int64_t>(set.panel, columns - j), b.data<float>() + k * columns + j);
      }
    }
  });
}

void pack_panels(float* packed, const float* b, int64_t depth, int64_t columns, int64_t row_stride,
                 int64_t column_stride) {
  const Simd& set = simd();
  // A row-major matrix is read a few whole rows at a time.
  constexpr int64_t kRowsAtATime = 8;
  const int64_t height = column_stride == 1 ? kRowsAtATime : depth;
  for (int64_t top = 0; top < depth; top += height) {
    for (int64_t j = 0; j < columns; j += set.panel) {
      // Short pieces of rows end before the hardware's prefetcher has caught up.
      for (int64_t k = top + height; k < std::min(top + 2 * height, depth); ++k) {
        for (int64_t i = j; i < std::min(j + set.panel, columns); i += kAlignment / sizeof(float))
          __builtin_prefetch(b + k * row_stride + i, 0, 2);
      }
      set.pack(packed + j * depth + top * panel_width(set, columns - j),
               b + top * row_stride + j * column_stride, std::min(height, depth - top),
               std::min<int64_t>(set.panel, columns - j), row_stride, column_stride);
    }
  }
}

void gemm(const Gemm& product, const Epilogue& epilogue) {
  if (product.batch == 0 || product.rows == 0 || product.columns == 0) return;
  if (product.elements == Elements::bf16 && amx() && product.rows >= kLeastAmxRows &&
      product.depth > 0)
    return amx_gemm(product, epilogue);
  const Blocking blocking(product);
  parallel_tasks(blocking.tasks(), [&](int64_t index) { blocking.run(index, epilogue); });
}

TileEpilogue partial_finish(const TileEpilogue& whole, const float* c, bool is_first,
                            bool is_last) {
  const TileEpilogue sums = is_first ? whole : TileEpilogue{nullptr, c};
  const TileEpilogue bounds = is_last ? whole : TileEpilogue();
  return {sums.bias, sums.residual, bounds.low, bounds.high};
}

void multiply(const SmallProduct& p) {
  const Simd& set = simd();
  const float* starts[kTileRows];
  GemmTile tile{};
  tile.a = starts;
  tile.segments = 1;
  tile.c_stride = p.c_stride;
  for (int64_t j = 0; j < p.columns; j += set.panel) {
    tile.columns = std::min<int64_t>(set.panel, p.columns - j);
    for (int64_t k = 0; k == 0 || k < p.depth; k += set.depth_block) {
      tile.a_offset = k;
      tile.depth = std::min<int64_t>(set.depth_block, p.depth - k);
      tile.b = p.b + j * p.packed_depth + (k ? k * round_up(tile.columns, set.lanes) : 0);
      tile.prefetch = reinterpret_cast<const char*>(tile.b);
      for (int64_t i = 0; i < p.rows; i += kTileRows) {
        tile.rows = std::min<int64_t>(kTileRows, p.rows - i);
        for (int r = 0; r < tile.rows; ++r) starts[r] = p.a + (i + r) * p.a_stride;
        tile.c = p.c + i * p.c_stride + j;
        tile.finish.residual = k || p.accumulates ? tile.c : nullptr;
        set.gemm(tile);
      }
    }
  }
}

}  // namespace alnico::cpu
