#include "backends/cuda/loops/tiling.h"

#include <bit>

#include "backends/cuda/writer.h"

namespace alnico::cuda {
namespace {

using enum Loop::Register::Kind;

// As many as an H100 can run at once, and as many as keep all its processors at work.
constexpr int64_t kEnoughThreads = 1 << 18, kBusyThreads = 1 << 15;
// So many neighbouring packs fill the sectors that memory is read in, or half as many full ones.
constexpr int64_t kFewestLanes = 4;
// A thread takes at least so many packs, to pay for combining its total with those of others. It
// adds at most so many terms in a row, which keeps long sums accurate.
constexpr int64_t kFewestPacks = 4, kMostTerms = 128;
// A slot takes up to this many rows, if its columns' totals then need no second kernel.
constexpr int64_t kMostForOneChunk = 32;
// A thread keeps this much of each operand in registers, or twice as much if there are few.
constexpr int kMostHeldElements = 16, kMostHeldPacks = 4, kMostHeldSingles = 8, kFewOperands = 2;
// Long rows get large blocks, so that few are in flight and a second pass finds them in the cache.
constexpr int kLargeBlock = 1024;
// As in kernels/tiling.cuh.
constexpr int kMostBytesOfTotals = 32;

int64_t power_of_two_for(int64_t count) { return std::bit_ceil<uint64_t>(count); }

// Rows in a run of this many for each slot, or all in one block if they are few.
void share_rows(Tiling& tiling, int64_t rows) {
  const int64_t slots = tiling.threads / tiling.lanes;
  const int64_t filling_the_gpu = rows * tiling.tiles * tiling.lanes / kEnoughThreads;
  tiling.rows_per_slot = rows <= kMostForOneChunk * slots
                             ? ceil_div(rows, slots)
                             : std::clamp(filling_the_gpu, kFewestPacks, kMostTerms);
  tiling.chunks = ceil_div(rows, slots * tiling.rows_per_slot);
}

}  // namespace

bool takes_packs(const Access& access, int axis, int width) {
  Shape others = access.strides;
  others[axis] = access.operand.layout.offset;
  return access.strides[axis] == 1 &&
         std::ranges::all_of(others, [&](int64_t elements) { return elements % width == 0; });
}

int pack_width(const Loop& loop) {
  if (loop.shape.empty() || loop.columns == 1) return 1;
  if (loop.columns == 0 && loop.stores[0].access.strides.back() == 0) return 1;
  const std::vector<const Access*> accesses = loop.accesses();
  const auto has_every_element = [](const Access* a) {
    return a->operand.buffer >= 0 && !a->strides.contains(0);
  };
  // The large operands decide. The others are in the cache, where a wider pack does no harm.
  int widest = 0;
  for (const Access* a : accesses) {
    if (has_every_element(a)) widest = std::max<int>(widest, size_of(a->operand.layout.dtype));
  }
  int width = widest > 0 ? kBufferAlignment / widest : 1;
  for (const Loop::Register& r : loop.registers) {
    if (r.kind == column_total) width = std::min<int>(width, kMostBytesOfTotals / size_of(r.dtype));
  }

  const int last = loop.shape.size() - 1;
  const auto fits = [&](const Access* a) {
    return a->strides[last] == 0 || takes_packs(*a, last, width);
  };
  return loop.shape[last] % width == 0 && std::ranges::all_of(accesses, fits) ? width : 1;
}

bool is_large(const Loop& loop) { return loop.size() >= kEnoughThreads; }

std::optional<int> transposed_axis(const Loop& loop) {
  constexpr int64_t kShortestSide = 16;
  const std::vector<const Access*> accesses = loop.accesses();
  if (loop.columns || !is_large(loop) || accesses.size() != 2 || !loop.has(load)) return {};
  const Shape& strides = accesses[0]->strides;
  const int axis = std::ranges::find(strides, 1) - strides.begin();
  if (axis + 1 >= strides.size() || strides.back() == 0 || accesses[1]->strides.back() != 1 ||
      std::min(loop.shape[axis], loop.shape.back()) < kShortestSide)
    return {};
  return axis;
}

bool has_whole_rows(const Loop& loop) {
  constexpr int64_t kEnoughRows = 128, kLongestRow = 1 << 18;
  return loop.has(row_total) && (loop.columns <= kLongestRowOfOneBlock ||
                                 (loop.rows() >= kEnoughRows && loop.columns <= kLongestRow));
}

std::vector<int> register_stages(const Loop& loop) {
  std::vector<int> stages;
  for (const Loop::Register& r : loop.registers) {
    int stage = 0;
    for (int operand : r.operands) stage = std::max(stage, stages[operand]);
    stages.push_back(stage + (r.kind == row_total));
  }
  return stages;
}

std::optional<Tiling> choose_tiling(const Loop& loop) {
  const int width = pack_width(loop);
  const int64_t rows = loop.rows(), packs = loop.columns / width;
  Tiling tiling = {.width = width,
                   .threads = Writer::kThreads,
                   .trips = 0,
                   .lanes = 0,
                   .tiles = 1,
                   .packs_per_tile = packs,
                   .chunks = 0,
                   .rows_per_slot = 1};

  if (!loop.has(row_total)) {
    // A warp's worth of neighbouring packs, or more if there are too few rows for the other slots.
    const int64_t most_slots = std::bit_floor<uint64_t>(ceil_div(rows, kFewestPacks));
    tiling.lanes = std::min(power_of_two_for(packs),
                            std::max<int64_t>(Writer::kWarpSize, tiling.threads / most_slots));
    // A small matrix gives up lanes for slots, until one chunk has all its rows and each slot few.
    const int64_t fewest_lanes = width > 1 ? kFewestLanes / 2 : kFewestLanes;
    if (rows * packs <= kFewestPacks * kEnoughThreads &&
        rows * fewest_lanes <= kMostForOneChunk * tiling.threads) {
      const int64_t rows_per_slot =
          std::clamp(rows * packs / kBusyThreads, kFewestPacks, kMostForOneChunk);
      const int64_t slots = power_of_two_for(ceil_div(rows, rows_per_slot));
      tiling.lanes = std::min(tiling.lanes, std::max(tiling.threads / slots, fewest_lanes));
    }
    tiling.trips = 1;
    tiling.packs_per_tile = tiling.lanes;
    tiling.tiles = ceil_div(packs, tiling.lanes);
    share_rows(tiling, rows);
    return tiling;
  }

  // Whether anything but a store reads a row's total.
  const std::vector<int> stages = register_stages(loop);
  bool uses_totals = false;
  for (const Loop::Register& r : loop.registers) {
    for (int operand : r.operands) uses_totals |= stages[operand] > 0;
  }
  const auto lanes_for = [&](int64_t packs_per_lane) {
    const int64_t fewest = std::min(packs, std::max(kFewestLanes, kBusyThreads / rows));
    return power_of_two_for(std::max(ceil_div(packs, packs_per_lane), fewest));
  };
  const auto takes_registers = [](const Loop::Register& r) {
    return r.kind == column_total || (r.kind == load && !r.access.strides.contains(0));
  };
  const bool holds_few = std::ranges::count_if(loop.registers, takes_registers) <= kFewOperands;
  const int most_held =
      width == 1 ? kMostHeldSingles * (1 + holds_few)
                 : std::clamp(kMostHeldElements * (1 + holds_few) / width, 1, kMostHeldPacks);
  if ((uses_totals || loop.has(column_total)) && packs <= tiling.threads * most_held) {
    tiling.lanes = std::min<int64_t>(lanes_for(most_held), tiling.threads);
    // Each count of trips is another kernel, so the larger ones go in steps.
    const int64_t trips = ceil_div(packs, tiling.lanes);
    tiling.trips = trips > kMostHeldPacks ? round_up(trips, kMostHeldPacks) : trips;
  } else if (loop.has(column_total) || (uses_totals && !has_whole_rows(loop))) {
    return {};
  } else if (has_whole_rows(loop)) {
    if (packs >= kFewestPacks * kLargeBlock) tiling.threads = kLargeBlock;
    tiling.lanes = std::min<int64_t>(lanes_for(kFewestPacks), tiling.threads);
  } else {
    const int64_t packs_per_lane =
        std::clamp(rows * packs / kEnoughThreads, kFewestPacks, kMostTerms / width);
    tiling.lanes = tiling.threads;
    tiling.packs_per_tile = tiling.lanes * packs_per_lane;
    tiling.tiles = ceil_div(packs, tiling.packs_per_tile);
  }
  tiling.chunks = ceil_div(rows, tiling.threads / tiling.lanes);
  if (loop.has(column_total)) share_rows(tiling, rows);
  return tiling;
}

}  // namespace alnico::cuda
