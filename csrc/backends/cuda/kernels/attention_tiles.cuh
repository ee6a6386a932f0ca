// The two products that attention and its gradient are made of. A warp holds kTiles tiles of 16
// rows in registers, and multiplies them by a tile that the whole block shares.
//
// The tensor cores take no float32, so each such number is split into two TF32 halves, and three
// products of those keep nearly all its bits.
#pragma once

#include "tensor_cores.cuh"

constexpr int kAttentionThreads = 128;

// A line of T is a matrix here: `&line[i]` is the start of row i.

// A lane has a share in 2 * kTiles rows, which are eight apart.
template <int kTiles>
struct LaneRows {
  static constexpr int kCount = 2 * kTiles, kInBlock = 64 * kTiles;
  Index first, length;

  LaneRows(Index top, Index rows)
      : first(top + threadIdx.x / kWarpSize * 16 * kTiles + threadIdx.x % kWarpSize / 4),
        length(rows) {}

  bool is_real(int h) const { return first + 8 * h < length; }
  // Rows past the end repeat the last.
  Index operator[](int h) const { return min(first + 8 * h, length - 1); }
};

// The column of element i of a lane's share of a row.
inline int lane_column(int i) { return i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2; }

template <class T, int kRows, int kColumns>
struct alignas(16) SharedTile {
  T at[kRows][kColumns + 8];  // The padding puts neighbouring rows into different banks.

  // Rows from `length` on are zeros.
  void start_fetch(Line<const T> source, Index first, Index length) {
    constexpr int kPerCopy = 16 / sizeof(T), kCopies = kRows * kColumns / kPerCopy;
#pragma unroll
    for (int done = 0; done < kCopies; done += kAttentionThreads) {
      if (kCopies % kAttentionThreads != 0 && done + threadIdx.x >= kCopies) break;
      const int element = (done + threadIdx.x) * kPerCopy;
      const int row = element / kColumns, column = element % kColumns;
      start_copy(&at[row][column], &source[min(first + row, length - 1)] + column,
                 first + row >= length);
    }
  }
};

// A lane's share of some rows, in pairs of elements.
template <class T, int kTiles, int kColumns>
struct Fragments {
  static constexpr int kWords = sizeof(T) / 2;
  Pack<uint32, kWords> pairs[2 * kTiles][kColumns / 8];

  Fragments(Line<const T> source, LaneRows<kTiles> rows) {
#pragma unroll
    for (int h = 0; h < 2 * kTiles; ++h) {
#pragma unroll
      for (int n = 0; n < kColumns / 8; ++n) {
        const T* const pair = &source[rows[h]] + lane_column(2 * n);
        pairs[h][n] = load<kWords>(reinterpret_cast<const uint32*>(pair));
      }
    }
  }

  float operator()(int h, int i) const {
    return wide(bit_cast<Pack<T, 2>>(pairs[h][i / 2]).at[i % 2]);
  }
};

// The same for the float32 results of products.
template <int kTiles, int kColumns>
struct Sums {
  static constexpr int kShare = kColumns / 4;
  float at[kTiles][kColumns / 8][4] = {};

  float& operator()(int h, int i) { return at[h / 2][i / 2][h % 2 * 2 + i % 2]; }
  float operator()(int h, int i) const { return at[h / 2][i / 2][h % 2 * 2 + i % 2]; }

  // Calls f(h, i) for each element.
  template <class F>
  static void for_each(F f) {
#pragma unroll
    for (int i = 0; i < kShare; ++i) {
#pragma unroll
      for (int h = 0; h < 2 * kTiles; ++h) f(h, i);
    }
  }

  // Writes `finish(sum)` for row h.
  template <class T, class Finish>
  void write(T* row, int h, Finish finish) const {
#pragma unroll
    for (int i = 0; i < kShare; i += 2) {
      const float low = finish((*this)(h, i)), high = finish((*this)(h, i + 1));
      if constexpr (is_half<T>) {
        *reinterpret_cast<uint32*>(row + lane_column(i)) = round_pair<T>(low, high);
      } else {
        store<2>(row + lane_column(i), {{low, high}});
      }
    }
  }
};

// a @ tile.T
template <class T, int kTiles, int kRows, int kDepth>
Sums<kTiles, kRows> times_transposed(const Fragments<T, kTiles, kDepth>& a,
                                     const SharedTile<T, kRows, kDepth>& tile) {
  const int lane = threadIdx.x % kWarpSize;
  Sums<kTiles, kRows> sums;
  if constexpr (is_half<T>) {
#pragma unroll
    for (int d = 0; d < kDepth / 16; ++d) {
#pragma unroll
      for (int n = 0; n < kRows / 16; ++n) {
        uint32 b[4];
        load_matrices<false>(b, &tile.at[16 * n + lane / 16 * 8 + lane % 8][16 * d + (lane & 8)]);
#pragma unroll
        for (int m = 0; m < kTiles; ++m) {
          const auto word = [&](int h, int half) { return a.pairs[2 * m + h][2 * d + half].at[0]; };
          const uint32 own[4] = {word(0, 0), word(1, 0), word(0, 1), word(1, 1)};
          multiply_add<T>(sums.at[m][2 * n], own, b[0], b[1]);
          multiply_add<T>(sums.at[m][2 * n + 1], own, b[2], b[3]);
        }
      }
    }
  } else {
    static_assert(kTiles == 1);
    Sums<kTiles, kRows> small;
#pragma unroll
    for (int i = 0; i < kDepth / 4; i += 2) {
      const Halves<4> own({a(0, i), a(1, i), a(0, i + 1), a(1, i + 1)});
#pragma unroll
      for (int n = 0; n < kRows / 8; ++n) {
        const Halves<2> b(load<2>(&tile.at[8 * n + lane / 4][lane_column(i)]).at);
        multiply_add(sums.at[0][n], small.at[0][n], own, b);
      }
    }
    sums.for_each([&](int h, int i) { sums(h, i) += small(h, i); });
  }
  return sums;
}

// sums += weights @ tile
template <class T, int kTiles, int kRows, int kWidth>
void add_product(Sums<kTiles, kWidth>& sums, const Sums<kTiles, kRows>& weights,
                 const SharedTile<T, kRows, kWidth>& tile) {
  const int lane = threadIdx.x % kWarpSize;
  if constexpr (is_half<T>) {
#pragma unroll
    for (int k = 0; k < kRows / 16; ++k) {
      uint32 own[kTiles][4];
#pragma unroll
      for (int h = 0; h < 2 * kTiles; ++h) {
        own[h / 2][h % 2] = round_pair<T>(weights(h, 4 * k), weights(h, 4 * k + 1));
        own[h / 2][h % 2 + 2] = round_pair<T>(weights(h, 4 * k + 2), weights(h, 4 * k + 3));
      }
#pragma unroll
      for (int n = 0; n < kWidth / 16; ++n) {
        uint32 b[4];
        load_matrices<true>(b, &tile.at[16 * k + lane % 16][16 * n + lane / 16 * 8]);
#pragma unroll
        for (int m = 0; m < kTiles; ++m) {
          multiply_add<T>(sums.at[m][2 * n], own[m], b[0], b[1]);
          multiply_add<T>(sums.at[m][2 * n + 1], own[m], b[2], b[3]);
        }
      }
    }
  } else {
#pragma unroll
    for (int n = 0; n < kWidth / 8; ++n) {
      // The tensor cores round towards zero, which would bias a long sum.
      float large[4] = {}, small[4] = {};
#pragma unroll
      for (int i = 0; i < kRows / 4; i += 2) {
        const Halves<4> own({weights(0, i), weights(1, i), weights(0, i + 1), weights(1, i + 1)});
        const int column = 8 * n + lane / 4;
        const Halves<2> b({tile.at[lane_column(i)][column], tile.at[lane_column(i + 1)][column]});
        multiply_add(large, small, own, b);
      }
#pragma unroll
      for (int k = 0; k < 4; ++k) sums.at[0][n][k] += large[k] + small[k];
    }
  }
}

// Over the four lanes that share a row.
template <class Combine>
float across_row(float x, Combine combine) {
  return across_lanes<4>(x, combine);
}
