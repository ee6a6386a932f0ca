// The two products that attention and its gradient are made of. A block has 64 rows of its own, 16
// for each warp, and multiplies them by tiles in shared memory.
//
// The tensor cores take no float32, so each such number is split into two TF32 halves, and three
// products of those keep nearly all its bits.
//
// On Hopper the block is one warpgroup, and a product of half types is only started: its sums must
// not be touched before `await_products`.
#pragma once

#include "warpgroups.cuh"

constexpr int kAttentionThreads = 128, kOwnRows = 64;

// A line of T is a matrix here: `&line[i]` is the start of row i.

// A lane has a share in two of the rows from `top` on, which are eight apart.
struct LaneRows {
  Index top, length;

  bool is_real(int h) const { return row(h) < length; }
  // Rows past the end repeat the last.
  Index operator[](int h) const { return min(row(h), length - 1); }

 private:
  Index row(int h) const {
    return top + threadIdx.x / kWarpSize * 16 + threadIdx.x % kWarpSize / 4 + 8 * h;
  }
};

// The column of element i of a lane's share of a row.
inline int lane_column(int i) { return i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2; }

constexpr int power_of_two_for(int count) {
  return count <= 1 ? 1 : 2 * power_of_two_for((count + 1) / 2);
}

template <class T>
constexpr bool kUsesWarpgroup = kHasWarpgroups && is_half<T>;

// Rows are filled up with zeros to what one product takes. A warpgroup is slow at narrow ones.
template <class T>
constexpr int filled(int columns) {
  const int step = kUsesWarpgroup<T> && columns > 16 ? 32 : 16;
  return (columns + step - 1) / step * step;
}

template <class T, int kRows, int kColumns>
struct alignas(16) PaddedTile {
  T at[kRows][kColumns + 8];  // The padding puts neighbouring rows into different banks.

  T* place(int row, int column) { return &at[row][column]; }
};

template <class T, int kRows, int kColumns>
struct SharedTile : Either<kUsesWarpgroup<T>, SwizzledTile<T, kRows, filled<T>(kColumns)>,
                           PaddedTile<T, kRows, filled<T>(kColumns)>> {
  // Rows from `length` on are zeros.
  void start_fetch(Line<const T> source, Index first, Index length) {
    constexpr int kPerCopy = 16 / sizeof(T),
                  kLanes = power_of_two_for(filled<T>(kColumns) / kPerCopy);
    constexpr int kRowsAtOnce = kAttentionThreads / kLanes;
    const int row = threadIdx.x % kAttentionThreads / kLanes,
              column = threadIdx.x % kLanes * kPerCopy;
    if (column >= filled<T>(kColumns) || row >= kRows) return;
    const T* from = &source[first + row] + column;
    const Index rows_left = column < kColumns ? length - first - row : 0;
#pragma unroll
    for (int done = 0; done < kRows; done += kRowsAtOnce, from += kRowsAtOnce * source.step)
      start_copy(this->place(row + done, column), from, done >= rows_left);
  }
};

// For the whole block.
template <class T>
void await_tiles() {
  if constexpr (kUsesWarpgroup<T>) {
    await_copies_for_warpgroup();
  } else {
    await_copies();
  }
}

// The rows of each tile, if two of each of the two kinds must fit in shared memory. Code that is
// for Hopper alone may have more of that.
template <class T, int kDepth, int kWidth>
constexpr int most_tile_rows() {
  constexpr int kRowBytes = 2 * (filled<T>(kDepth) + filled<T>(kWidth) + 16) * sizeof(T);
  constexpr int kRows = (kUsesWarpgroup<T> ? 72 << 10 : 46 << 10) / kRowBytes;
  return kRows >= 64 ? 64 : kRows >= 32 ? 32 : 16;
}

// A lane's share of its rows, in pairs of elements.
template <class T, int kColumns>
struct Fragments {
  static constexpr int kWords = sizeof(T) / 2;
  Pack<uint32, kWords> pairs[2][filled<T>(kColumns) / 8] = {};

  Fragments(Line<const T> source, LaneRows rows) {
#pragma unroll
    for (int h = 0; h < 2; ++h) {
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

// Where a block keeps its own rows: in registers, unless a warpgroup reads them. Declare it in
// shared memory. `hold` gives what `times_transposed` takes, from the next `await_tiles` on.
template <class T, int kColumns, bool = kUsesWarpgroup<T>>
struct OwnRows {
  Fragments<T, kColumns> hold(Line<const T> source, LaneRows rows) { return {source, rows}; }
};

template <class T, int kColumns>
struct OwnRows<T, kColumns, true> {
  SharedTile<T, kOwnRows, kColumns> tile;

  const auto& hold(Line<const T> source, LaneRows rows) {
    tile.start_fetch(source, rows.top, rows.length);
    return tile;
  }
};

// A lane's share of the float32 results of products of T.
template <class T, int kColumns>
struct Sums {
  static constexpr int kShare = kColumns / 4;
  float at[filled<T>(kColumns) / 8][4] = {};

  float& operator()(int h, int i) { return at[i / 2][2 * h + i % 2]; }
  float operator()(int h, int i) const { return at[i / 2][2 * h + i % 2]; }

  // Calls f(h, i) for each element.
  template <class F>
  static void for_each(F f) {
#pragma unroll
    for (int i = 0; i < 2 * kShare; ++i) f(i % 2, i / 2);
  }

  // Rounds each 16 columns to the left operand of a product.
  void round(uint32 (&operands)[filled<T>(kColumns) / 16][4]) const {
#pragma unroll
    for (int n = 0; n < kColumns / 4; ++n)
      operands[n / 4][n % 4] = round_pair<T>(at[n / 2][n % 2 * 2], at[n / 2][n % 2 * 2 + 1]);
  }

  // Writes `finish(sum)` for row h.
  template <class Finish>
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

template <class T, class... Results>
void await_products(Results&... sums) {
  if constexpr (kUsesWarpgroup<T>) await_warpgroup(sums.at...);
}

// a @ tile.T
template <class T, int kRows, int kDepth>
Sums<T, kRows> times_transposed(const SharedTile<T, kOwnRows, kDepth>& a,
                                const SharedTile<T, kRows, kDepth>& tile) {
  Sums<T, kRows> sums;
  prepare_products();
  start_product<T, kRows, false>(sums.at, a.descriptor(0, 0), tile.descriptor(0, 0));
#pragma unroll
  for (int column = 16; column < kDepth; column += 16)
    start_product<T, kRows, true>(sums.at, a.descriptor(0, column), tile.descriptor(0, column));
  commit_products();
  return sums;
}

template <class T, int kRows, int kDepth>
Sums<T, kRows> times_transposed(const Fragments<T, kDepth>& a,
                                const SharedTile<T, kRows, kDepth>& tile) {
  const int lane = threadIdx.x % kWarpSize;
  Sums<T, kRows> sums;
  if constexpr (is_half<T>) {
#pragma unroll
    for (int d = 0; d < filled<T>(kDepth) / 16; ++d) {
      const auto word = [&](int h, int half) { return a.pairs[h][2 * d + half].at[0]; };
      const uint32 own[4] = {word(0, 0), word(1, 0), word(0, 1), word(1, 1)};
#pragma unroll
      for (int n = 0; n < kRows / 16; ++n) {
        uint32 b[4];
        load_matrices<false>(b, &tile.at[16 * n + lane / 16 * 8 + lane % 8][16 * d + (lane & 8)]);
        multiply_add<T>(sums.at[2 * n], own, b[0], b[1]);
        multiply_add<T>(sums.at[2 * n + 1], own, b[2], b[3]);
      }
    }
  } else {
    Sums<T, kRows> small;
#pragma unroll
    for (int i = 0; i < kDepth / 4; i += 2) {
      const Halves<4> own({a(0, i), a(1, i), a(0, i + 1), a(1, i + 1)});
#pragma unroll
      for (int n = 0; n < kRows / 8; ++n) {
        const Halves<2> b(load<2>(&tile.at[8 * n + lane / 4][lane_column(i)]).at);
        multiply_add(sums.at[n], small.at[n], own, b);
      }
    }
    sums.for_each([&](int h, int i) { sums(h, i) += small(h, i); });
  }
  return sums;
}

// sums += weights @ tile
template <class T, int kRows, int kWidth>
void add_product(Sums<T, kWidth>& sums, const Sums<T, kRows>& weights,
                 const SharedTile<T, kRows, kWidth>& tile) {
  const int lane = threadIdx.x % kWarpSize;
  uint32 rounded[kRows / 16][4];
  if constexpr (is_half<T>) weights.round(rounded);

  if constexpr (kUsesWarpgroup<T>) {
    constexpr int kPanel = SharedTile<T, kRows, kWidth>::kPanel;
    prepare_products(rounded, sums.at);
#pragma unroll
    for (int k = 0; k < kRows / 16; ++k) {
#pragma unroll
      for (int column = 0; column < kWidth; column += kPanel)
        start_product<T, kPanel>(sums.at + column / 8, rounded[k], tile.descriptor(16 * k, column));
    }
    commit_products();
  } else if constexpr (is_half<T>) {
#pragma unroll
    for (int k = 0; k < kRows / 16; ++k) {
#pragma unroll
      for (int n = 0; n < filled<T>(kWidth) / 16; ++n) {
        uint32 b[4];
        load_matrices<true>(b, &tile.at[16 * k + lane % 16][16 * n + lane / 16 * 8]);
        multiply_add<T>(sums.at[2 * n], rounded[k], b[0], b[1]);
        multiply_add<T>(sums.at[2 * n + 1], rounded[k], b[2], b[3]);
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
      for (int k = 0; k < 4; ++k) sums.at[n][k] += large[k] + small[k];
    }
  }
}

// Over the four lanes that share a row.
template <class Combine>
float across_row(float x, Combine combine) {
  return across_lanes<4>(x, combine);
}
