// A stable radix sort of row-major lines, a byte at a time from the lowest. A block takes a *tile*
// of a line, and its thread d looks after the digit d.
#pragma once

#include "sort.cuh"

constexpr int kDigitBits = 8, kDigits = 1 << kDigitBits, kWarps = kBlockThreads / kWarpSize;
static_assert(kDigits == kBlockThreads);

template <class Order, class T>
int digit_of(T x, int pass) {
  return Order::rank(x) >> (pass * kDigitBits) & (kDigits - 1);
}

// The sum over this lane and those before it.
inline int running_sum_in_warp(int x) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const int earlier = __shfl_up_sync(kWholeWarp, x, distance);
    if (threadIdx.x % kWarpSize >= distance) x += earlier;
  }
  return x;
}

inline int sum_of_earlier_threads(int x) {
  __shared__ int of_warps[kWarps];
  const int in_warp = running_sum_in_warp(x);
  __syncthreads();  // An earlier call may still be reading them.
  if (threadIdx.x % kWarpSize == kWarpSize - 1) of_warps[threadIdx.x / kWarpSize] = in_warp;
  __syncthreads();
  int sum = in_warp - x;
  for (int warp = 0; warp < threadIdx.x / kWarpSize; ++warp) sum += of_warps[warp];
  return sum;
}

// The lanes that have this lane's digit. Voting on each bit is quicker than __match_any_sync.
inline uint32 lanes_with(int digit) {
  uint32 lanes = kWholeWarp;
#pragma unroll
  for (int bit = 0; bit < kDigitBits; ++bit) {
    const bool is_set = digit >> bit & 1;
    const uint32 votes = __ballot_sync(kWholeWarp, is_set);
    lanes &= is_set ? votes : ~votes;
  }
  return lanes;
}

// kItems elements for each thread, with the positions that they came from.
template <class Order, class T, int kItems>
struct SortTile {
  static constexpr int kLength = kItems * kBlockThreads;
  T keys[kItems];
  int origins[kItems];

  // Each warp has a run of the tile, so that it can count in order.
  static int place_of(int item) {
    return (threadIdx.x / kWarpSize * kItems + item) * kWarpSize + threadIdx.x % kWarpSize;
  }

  // Without `positions`, the elements are still where they began.
  SortTile(const T* line, const int* positions, int first, int count) {
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int at = first + min(place_of(i), count - 1);
      keys[i] = line[at];
      origins[i] = positions ? positions[at] : at;
    }
  }

  // Orders the first `count` by one digit, and gives the place at which this thread's digit starts.
  int order_by(int pass, int count) {
    __shared__ int counts[kWarps][kDigits], moved_origins[kLength];
    __shared__ T moved_keys[kLength];
    for (auto& of_warp : counts) of_warp[threadIdx.x] = 0;
    __syncthreads();

    // Each element's rank among those of its digit in its warp.
    int* const own = counts[threadIdx.x / kWarpSize];
    const uint32 earlier_lanes = (1u << threadIdx.x % kWarpSize) - 1;
    int digits[kItems], ranks[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      digits[i] = place_of(i) < count ? digit_of<Order>(keys[i], pass) : kDigits - 1;
      const uint32 peers = lanes_with(digits[i]);
      ranks[i] = own[digits[i]] + __popc(peers & earlier_lanes);
      __syncwarp();
      if ((peers & earlier_lanes) == 0) own[digits[i]] += __popc(peers);
      __syncwarp();
    }
    __syncthreads();

    // The counts become the places at which each warp's elements of each digit start.
    int total = 0;
    for (const auto& of_warp : counts) total += of_warp[threadIdx.x];
    const int start = sum_of_earlier_threads(total);
    int next = start;
    for (auto& of_warp : counts) {
      next += of_warp[threadIdx.x];
      of_warp[threadIdx.x] = next - of_warp[threadIdx.x];
    }
    __syncthreads();

#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      moved_keys[own[digits[i]] + ranks[i]] = keys[i];
      moved_origins[own[digits[i]] + ranks[i]] = origins[i];
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      keys[i] = moved_keys[place_of(i)];
      origins[i] = moved_origins[place_of(i)];
    }
    return start;
  }
};

// For lines of one tile. `positions` may be nullptr, here and below.
template <class Order, int kItems, class T, class Positions>
void sort_in_block(const T* x, int length, int passes, T* keys, Positions positions) {
  const Index start = blockIdx.x * Index(length);
  SortTile<Order, T, kItems> tile(x + start, nullptr, 0, length);
  for (int pass = 0; pass < passes; ++pass) tile.order_by(pass, length);
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (tile.place_of(i) >= length) continue;
    keys[start + tile.place_of(i)] = tile.keys[i];
    if constexpr (!is_null<Positions>) positions[start + tile.place_of(i)] = tile.origins[i];
  }
}

// Longer lines take three kernels for each pass. `counts` has the axes line, digit and tile.
template <int kLength>
struct TilePlace {
  Index line_start, own_count;  // Offsets in the keys and in the counts.
  int first, count;

  TilePlace(int length, Count tiles) {
    const Count line = blockIdx.x / tiles, tile = blockIdx.x - line * tiles;
    line_start = line * length;
    own_count = (line * kDigits + threadIdx.x) * tiles + tile;
    first = tile * kLength;
    count = min(kLength, length - first);
  }
};

template <class Order, int kItems, class T>
void count_digits(const T* x, int length, Count tiles, int pass, int* counts) {
  const TilePlace<kItems * kBlockThreads> place(length, tiles);
  const SortTile<Order, T, kItems> tile(x + place.line_start, nullptr, place.first, place.count);
  __shared__ int own[kDigits];
  own[threadIdx.x] = 0;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (tile.place_of(i) < place.count) atomicAdd(&own[digit_of<Order>(tile.keys[i], pass)], 1);
  }
  __syncthreads();
  counts[place.own_count] = own[threadIdx.x];
}

// A warp takes one digit of one line. `earlier` receives the sums over the tiles before each.
inline void sum_counts(const int* counts, Count tiles, int* earlier, int* totals) {
  const Count task = thread_index() / kWarpSize, lane = threadIdx.x % kWarpSize;
  constexpr int kAtOnce = 8;  // So many loads are in flight.
  counts += task * tiles;
  earlier += task * tiles;
  int total = 0;
  for (Count first = 0; first < tiles; first += kAtOnce * kWarpSize) {
    const auto tile = [&](int k) { return first + k * kWarpSize + lane; };
    int own[kAtOnce];
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) own[k] = tile(k) < tiles ? counts[tile(k)] : 0;
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      const int sum = running_sum_in_warp(own[k]);
      if (tile(k) < tiles) earlier[tile(k)] = total + sum - own[k];
      total += __shfl_sync(kWholeWarp, sum, kWarpSize - 1);
    }
  }
  if (lane == 0) totals[task] = total;
}

template <class Order, int kItems, class T, class Positions>
void move_by_digit(const T* x, const int* origins, const int* earlier, const int* totals,
                   int length, Count tiles, int pass, T* keys, Positions positions) {
  const TilePlace<kItems * kBlockThreads> place(length, tiles);
  SortTile<Order, T, kItems> tile(x + place.line_start,
                                  origins ? origins + place.line_start : nullptr, place.first,
                                  place.count);
  const int start_in_line =
      sum_of_earlier_threads(totals[blockIdx.x / tiles * kDigits + threadIdx.x]) +
      earlier[place.own_count];
  // Ordering the tile first lets neighbouring threads write neighbouring memory.
  __shared__ int shifts[kDigits];
  shifts[threadIdx.x] = start_in_line - tile.order_by(pass, place.count);
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (tile.place_of(i) >= place.count) continue;
    const Index to =
        place.line_start + shifts[digit_of<Order>(tile.keys[i], pass)] + tile.place_of(i);
    keys[to] = tile.keys[i];
    if constexpr (!is_null<Positions>) positions[to] = tile.origins[i];
  }
}
