// How the threads of a kernel with reductions share a matrix. A row is a list of packs of adjacent
// elements.
//
// A block takes one of the `tiles` of columns in one chunk of rows. Its threads form *slots* of
// `lanes` threads, and each slot takes `rows_per_slot` rows in turn. A lane takes kTrips packs of a
// row, which it can keep in registers, or any number if kTrips is 0.
#pragma once

#include "combine.cuh"
#include "geometry.cuh"

constexpr int kMostBytesOfTotals = 32;  // In a pack of columns' totals.

// The value of the lane that differs from this one in the bits of `distance`.
template <class T>
T from_other_lane(T x, int distance) {
  uint32 words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &x, sizeof x);
#pragma unroll
  for (uint32& word : words) word = __shfl_xor_sync(kWholeWarp, word, distance);
  memcpy(&x, words, sizeof x);
  return x;
}

// One place for totals of any type, so that a kernel with many needs no more.
inline void* shared_totals() {
  __shared__ alignas(16) char bytes[kBlockThreads * kMostBytesOfTotals];
  return bytes;
}

template <int kThreads, int kTrips>
class Tiling {
 public:
  Tiling(Count rows, Count packs, int lanes, Count tiles, Count packs_per_tile, Count rows_per_slot)
      : rows_(rows),
        packs_(packs),
        tiles_(tiles),
        rows_per_slot_(rows_per_slot),
        lanes_(lanes),
        lane_(threadIdx.x & (lanes - 1)),
        slots_(kThreads >> (__ffs(lanes) - 1)),
        slot_(threadIdx.x >> (__ffs(lanes) - 1)),
        chunk_(blockIdx.x / tiles),
        tile_(blockIdx.x - chunk_ * tiles),
        first_pack_(tile_ * packs_per_tile + lane_),
        end_pack_(min((tile_ + 1) * packs_per_tile, packs)) {}

  bool is_first_lane() const { return lane_ == 0; }
  // Where a row's total over this tile goes, in a matrix of rows and tiles.
  Count place_of_part(Count row) const { return row * tiles_ + tile_; }

  // Calls f(row, is_real). Threads must meet at barriers, so those past the end repeat the last.
  template <int kUnroll, class F>
  void for_each_row(F f) const {
#pragma unroll kUnroll
    for (Count n = 0; n < rows_per_slot_; ++n) {
      const Count row = (chunk_ * rows_per_slot_ + n) * slots_ + slot_;
      f(min(row, rows_ - 1), row < rows_);
    }
  }

  // Calls f(trip, pack, is_real), in the same way.
  template <class F>
  void for_each_pack(F f) const {
    if constexpr (kTrips == 0) {
#pragma unroll 4
      for (Count pack = first_pack_; pack < end_pack_; pack += lanes_) f(0, pack, true);
    } else {
#pragma unroll
      for (int trip = 0; trip < kTrips; ++trip) {
        const Count pack = first_pack_ + trip * lanes_;
        f(trip, min(pack, end_pack_ - 1), pack < end_pack_);
      }
    }
  }

  // Every lane gets the combination of its slot's values.
  template <class Combine, class T>
  T across_row(T x) const {
#pragma unroll
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      if (distance < lanes_) x = Combine()(x, from_other_lane(x, distance));
    }
    if (lanes_ <= kWarpSize) return x;

    T* const of_warps = static_cast<T*>(shared_totals());
    const int warps = lanes_ / kWarpSize;
    __syncthreads();  // An earlier call may still be reading them.
    if (threadIdx.x % kWarpSize == 0) of_warps[threadIdx.x / kWarpSize] = x;
    __syncthreads();
    x = of_warps[slot_ * warps + (lane_ & (warps - 1))];
    for (int distance = 1; distance < warps; distance *= 2)
      x = Combine()(x, from_other_lane(x, distance));
    return x;
  }

  // Combines the slots' totals, and writes them to a matrix of chunks and columns.
  template <class Combine, class T, int N>
  void store_columns(T* out, const Pack<T, N>* totals) const {
    auto* const of_threads = static_cast<Pack<T, N>*>(shared_totals());
    for_each_pack([&](int trip, Count pack, bool is_real) {
      Pack<T, N> own = totals[trip];
      __syncthreads();
      // The upper half of the slots hands its totals to the lower, until one is left.
      for (int half = slots_ / 2; half > 0; half /= 2) {
        if (slot_ >= half && slot_ < 2 * half) of_threads[threadIdx.x] = own;
        __syncthreads();
        if (slot_ >= half) continue;
        const Pack<T, N> other = of_threads[threadIdx.x + half * lanes_];
#pragma unroll
        for (int k = 0; k < N; ++k) own.at[k] = Combine()(own.at[k], other.at[k]);
      }
      if (slot_ == 0 && is_real) store(out + (chunk_ * packs_ + pack) * N, own);
    });
  }

 private:
  const Count rows_, packs_, tiles_, rows_per_slot_;
  const int lanes_, lane_, slots_, slot_;
  const Count chunk_, tile_, first_pack_, end_pack_;
};

template <class Combine, class T, int N, int kTrips>
void clear_totals(Pack<T, N> (&totals)[kTrips]) {
#pragma unroll
  for (int i = 0; i < kTrips * N; ++i) totals[i / N].at[i % N] = Combine::template identity<T>();
}
