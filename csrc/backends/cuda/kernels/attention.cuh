// Attention in half types on the tensor cores, without storing the scores (FlashAttention).
//
// Each of a block's four warps takes kTiles tiles of 16 queries against 64 keys at a time, and
// rescales its sums whenever a row's peak rises. The values arrive while the scores are computed,
// and the next keys while the values are summed.
#pragma once

#include "reach.cuh"
#include "tensor_cores.cuh"

enum class ZeroRows { none, masked, nan };

template <class T, int kDepth, int kWidth, int kTiles>
class AttentionBlock {
 public:
  static constexpr int kThreads = 128, kQueries = 64 * kTiles, kKeys = 64;
  // Padding puts the rows that `load_matrices` reads into different banks.
  using KeyTile = T[kKeys][kDepth + 8];
  using ValueTile = T[kKeys][kWidth + 8];

  // A line of T is a matrix here: `&line[i]` is the start of row i.
  AttentionBlock(Line<const T> q, Index top, Index queries)
      : first_row_(top + threadIdx.x / kWarpSize * 16 * kTiles + lane_ / 4), queries_(queries) {
#pragma unroll
    for (int h = 0; h < kRows; ++h) {
      peak_[h] = -INFINITY;
#pragma unroll
      for (int eighth = 0; eighth < kDepth / 8; ++eighth) {
        q_[h / 2][eighth / 2][eighth % 2 * 2 + h % 2] =
            *reinterpret_cast<const uint32*>(&q[query(h)] + 8 * eighth + column_);
      }
    }
  }

  // Rows from `length` on are zeros.
  template <int kPadded>
  static void fetch(T (&tile)[kKeys][kPadded], Line<const T> source, Index first, Index length) {
    constexpr int kColumns = kPadded - 8;
#pragma unroll
    for (int pass = 0; pass < kColumns / 16; ++pass) {
      const int element = (pass * kThreads + threadIdx.x) * 8;
      const int key = element / kColumns, column = element % kColumns;
      start_copy(&tile[key][column], &source[min(first + key, length - 1)] + column,
                 first + key >= length);
    }
  }

  void compute_scores(const KeyTile& keys) {
    for_each_score([](float& score, Index, int) { score = 0; });
#pragma unroll
    for (int d = 0; d < kDepth / 16; ++d) {
#pragma unroll
      for (int n = 0; n < kKeys / 16; ++n) {
        uint32 b[4];
        load_matrices<false>(b, &keys[16 * n + lane_ / 16 * 8 + lane_ % 8][16 * d + (lane_ & 8)]);
#pragma unroll
        for (int m = 0; m < kTiles; ++m) {
          multiply_add<T>(scores_[m][2 * n], q_[m][d], b[0], b[1]);
          multiply_add<T>(scores_[m][2 * n + 1], q_[m][d], b[2], b[3]);
        }
      }
    }
  }

  // Calls f(score, query, key within the tile).
  template <class F>
  void for_each_score(F f) {
#pragma unroll
    for (int h = 0; h < kRows; ++h) {
#pragma unroll
      for (int i = 0; i < kKeys / 4; ++i) f(score(h, i), query(h), i / 2 * 8 + column_ + i % 2);
    }
  }

  // Turns the scores into weights relative to each row's peak so far.
  void exponentiate() {
#pragma unroll
    for (int h = 0; h < kRows; ++h) {
      float peak = peak_[h];
#pragma unroll
      for (int i = 0; i < kKeys / 4; ++i) peak = fmaxf(peak, score(h, i));
      peak = fmaxf(peak, __shfl_xor_sync(kWholeWarp, peak, 1));
      peak = fmaxf(peak, __shfl_xor_sync(kWholeWarp, peak, 2));
      const float shift = peak == -INFINITY ? 0 : peak, rescale = fast_exp(peak_[h] - shift);
      peak_[h] = peak;
      total_[h] *= rescale;
#pragma unroll
      for (int i = 0; i < kWidth / 4; ++i) sum(h, i) *= rescale;
#pragma unroll
      for (int i = 0; i < kKeys / 4; ++i) total_[h] += score(h, i) = fast_exp(score(h, i) - shift);
    }
  }

  void add_values(const ValueTile& values) {
#pragma unroll
    for (int k = 0; k < kKeys / 16; ++k) {
      uint32 weights[kTiles][4];
#pragma unroll
      for (int h = 0; h < kRows; ++h) {
        weights[h / 2][h % 2] = round_pair<T>(score(h, 4 * k), score(h, 4 * k + 1));
        weights[h / 2][h % 2 + 2] = round_pair<T>(score(h, 4 * k + 2), score(h, 4 * k + 3));
      }
#pragma unroll
      for (int n = 0; n < kWidth / 16; ++n) {
        uint32 b[4];
        load_matrices<true>(b, &values[16 * k + lane_ % 16][16 * n + lane_ / 16 * 8]);
#pragma unroll
        for (int m = 0; m < kTiles; ++m) {
          multiply_add<T>(sums_[m][2 * n], weights[m], b[0], b[1]);
          multiply_add<T>(sums_[m][2 * n + 1], weights[m], b[2], b[3]);
        }
      }
    }
  }

  template <ZeroRows kZeroRows>
  void write(Line<T> out, bool has_keys) {
#pragma unroll
    for (int h = 0; h < kRows; ++h) {
      float total = total_[h] + __shfl_xor_sync(kWholeWarp, total_[h], 1);
      total += __shfl_xor_sync(kWholeWarp, total, 2);
      const bool is_zeroed = !has_keys || (kZeroRows == ZeroRows::masked && total == 0) ||
                             (kZeroRows == ZeroRows::nan && !(total > 0));
      const float scale = 1 / total;
      if (first_row_ + 8 * h >= queries_) continue;
#pragma unroll
      for (int n = 0; n < kWidth / 8; ++n) {
        *reinterpret_cast<uint32*>(&out[query(h)] + 8 * n + column_) =
            is_zeroed ? 0 : round_pair<T>(sum(h, 2 * n) * scale, sum(h, 2 * n + 1) * scale);
      }
    }
  }

 private:
  static constexpr int kRows = 2 * kTiles;  // That a lane has a share in, eight apart.

  // Rows past the end repeat the last query.
  Index query(int h) const { return min(first_row_ + 8 * h, queries_ - 1); }
  // Element i of the lane's share of row h.
  float& score(int h, int i) { return scores_[h / 2][i / 2][h % 2 * 2 + i % 2]; }
  float& sum(int h, int i) { return sums_[h / 2][i / 2][h % 2 * 2 + i % 2]; }

  const int lane_ = threadIdx.x % kWarpSize, column_ = lane_ % 4 * 2;
  const Index first_row_, queries_;
  uint32 q_[kTiles][kDepth / 16][4];
  float scores_[kTiles][kKeys / 8][4], sums_[kTiles][kWidth / 8][4] = {};
  float peak_[kRows], total_[kRows] = {};
};

// `locate` gives the offsets of a head in q, k, v and the result, and then in any other operand.
// `reach_of(offsets)` gives its `Causal` or `Unrestricted`, and `mask(score, offsets, query, key)`
// a masked score.
template <int kDepth, int kWidth, int kTiles, ZeroRows kZeroRows, class T, class Locator,
          class ReachOf, class Mask>
void attention(Line<const T> q, Line<const T> k, Line<const T> v, Line<T> out, Index queries,
               Index keys, float scale, Locator locate, ReachOf reach_of, Mask mask) {
  using Block = AttentionBlock<T, kDepth, kWidth, kTiles>;
  __shared__ alignas(16) typename Block::KeyTile key_tile;
  __shared__ alignas(16) typename Block::ValueTile value_tile;

  // The last queries have the most keys if it is causal, so they start first.
  const Count blocks = (queries + Block::kQueries - 1) / Block::kQueries,
              head = blockIdx.x / blocks;
  const Index top = ((head + 1) * blocks - 1 - blockIdx.x) * Block::kQueries;
  const Index bottom = min(top + Block::kQueries, queries) - 1;
  const auto at = locate(head);
  const auto reach = reach_of(at);
  const Index begin = reach.first_key(top), end = min(keys, reach.end_key(bottom));
  k = k + at[1];
  v = v + at[2];

  if (begin < end) Block::fetch(key_tile, k, begin, end);
  Block block(q + at[0], top, queries);
  for (Index first = begin; first < end; first += Block::kKeys) {
    await_copies();
    Block::fetch(value_tile, v, first, end);
    block.compute_scores(key_tile);
    await_copies();
    if (first + Block::kKeys < end) Block::fetch(key_tile, k, first + Block::kKeys, end);

    const bool all_see_all =
        first >= reach.first_key(bottom) && first + Block::kKeys <= min(keys, reach.end_key(top));
    if (all_see_all) {
      block.for_each_score([&](float& score, Index query, int j) {
        score = mask(score * scale, at, query, first + j);
      });
    } else {
      block.for_each_score([&](float& score, Index query, int j) {
        const Index key = first + j;
        const bool is_seen = key >= reach.first_key(query) && key < min(keys, reach.end_key(query));
        score = is_seen ? mask(score * scale, at, query, key) : -INFINITY;
      });
    }
    block.exponentiate();
    block.add_values(value_tile);
  }
  block.template write<kZeroRows>(out + at[3], keys > 0);
}
