// How a loop is shared among threads. The choice depends only on the loop, so every GPU adds in the
// same order.
#pragma once

#include "backends/cuda/loops/loop.h"

namespace alnico::cuda {

// The adjacent elements that a thread takes at once: a *pack*.
int pack_width(const Loop& loop);
// Whether every `width` elements along an axis are adjacent and aligned.
bool takes_packs(const Access& access, int axis, int width);
// Whether it has a position for every thread that a GPU can run at once.
bool is_large(const Loop& loop);

// For a large loop with one load and one store: the axis that is innermost for the load, if that is
// another than for the store.
std::optional<int> transposed_axis(const Loop& loop);

// Up to this length, one block takes a row whole, however few rows there are.
inline constexpr int64_t kLongestRowOfOneBlock = 1 << 15;
// Whether one block takes each row whole, so that its totals can be used in the same kernel.
bool has_whole_rows(const Loop& loop);

// For a loop with reductions. kernels/tiling.cuh describes the fields.
struct Tiling {
  int width, threads, trips;
  int64_t lanes, tiles, packs_per_tile, chunks, rows_per_slot;
};

// Empty if no one kernel can do the loop.
std::optional<Tiling> choose_tiling(const Loop& loop);

// For each register, how many totals of its row must be found, one after another, before it.
std::vector<int> register_stages(const Loop& loop);

}  // namespace alnico::cuda
