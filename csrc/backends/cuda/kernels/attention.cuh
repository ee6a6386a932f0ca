// Attention on the tensor cores, without storing the scores (FlashAttention).
//
// Each of a block's four warps takes kTiles tiles of 16 queries against a tile of keys at a time,
// and rescales its sums whenever a row's peak rises. The values arrive while the scores are
// computed, and the next keys while the values are summed.
#pragma once

#include "attention_tiles.cuh"
#include "combine.cuh"
#include "reach.cuh"

enum class ZeroRows { none, masked, nan };

// A weight is exp(score - shift) * factor, and 0 wherever the factor is. One logarithm cannot hold
// both, since a mask may make the shift huge.
struct alignas(8) RowSoftmax {
  float shift, factor;

  float weight(float score) const { return factor == 0 ? 0 : fast_exp(score - shift) * factor; }
};

// A softmax of each of a lane's rows, over the keys so far.
template <int kTiles>
class RunningSoftmax {
 public:
  RunningSoftmax() {
#pragma unroll
    for (float& peak : peaks_) peak = -INFINITY;
  }

  // Turns scores into weights relative to each row's peak, and rescales the earlier sums to that.
  template <int kKeys, int kWidth>
  void exponentiate(Sums<kTiles, kKeys>& scores, Sums<kTiles, kWidth>& sums) {
#pragma unroll
    for (int h = 0; h < 2 * kTiles; ++h) {
      float peak = peaks_[h];
#pragma unroll
      for (int i = 0; i < scores.kShare; ++i) peak = fmaxf(peak, scores(h, i));
      const float earlier = peaks_[h];
      peaks_[h] = across_row(peak, [](float a, float b) { return fmaxf(a, b); });
      const float own_shift = shift(h), rescale = fast_exp(earlier - own_shift);
      totals_[h] *= rescale;
#pragma unroll
      for (int i = 0; i < sums.kShare; ++i) sums(h, i) *= rescale;
#pragma unroll
      for (int i = 0; i < scores.kShare; ++i)
        totals_[h] += scores(h, i) = fast_exp(scores(h, i) - own_shift);
    }
  }

  template <ZeroRows kZeroRows>
  RowSoftmax finish(int h, bool has_keys) const {
    const float total = across_row(totals_[h], Sum());
    const bool is_zeroed = !has_keys || (kZeroRows == ZeroRows::masked && total == 0) ||
                           (kZeroRows == ZeroRows::nan && !(total > 0));
    return {shift(h), is_zeroed ? 0 : 1 / total};
  }

 private:
  float shift(int h) const { return peaks_[h] == -INFINITY ? 0 : peaks_[h]; }

  float peaks_[2 * kTiles], totals_[2 * kTiles] = {};
};

// The queries of this block. The last have the most keys if it is causal, so they start first.
template <int kQueries>
struct QueryBlock {
  Count head;
  Index top, bottom;

  explicit QueryBlock(Index queries) {
    const Count blocks = (queries + kQueries - 1) / kQueries;
    head = blockIdx.x / blocks;
    top = ((head + 1) * blocks - 1 - blockIdx.x) * kQueries;
    bottom = min(top + kQueries, queries) - 1;
  }

  // Calls f(h, i, key, is_seen) for a lane's scores with the keys from `first` on. Most tiles lie
  // wholly within reach, and get code without that test.
  template <class Scores, class Reach, class Rows, class F>
  void for_each_score(Reach reach, Rows rows, Index first, Index keys, F f) const {
    const Index end = first + 4 * Scores::kShare;
    if (first >= reach.first_key(bottom) && end <= min(keys, reach.end_key(top)))
      return Scores::for_each([&](int h, int i) { f(h, i, first + lane_column(i), true); });
    Scores::for_each([&](int h, int i) {
      const Index key = first + lane_column(i);
      f(h, i, key, key >= reach.first_key(rows[h]) && key < min(keys, reach.end_key(rows[h])));
    });
  }
};

// `locate` gives the offsets of a head in q, k, v and the result, and then in any other operand.
// `reach_of(offsets)` gives its `Causal` or `Unrestricted`, and `mask(score, offsets, query, key)`
// a masked score. `statistics`, unless it is null, receives a `RowSoftmax` for each query.
template <int kDepth, int kWidth, int kTiles, ZeroRows kZeroRows, class T, class Locator,
          class ReachOf, class Mask>
void attention(Line<const T> q, Line<const T> k, Line<const T> v, Line<T> out, float* statistics,
               Index queries, Index keys, float scale, Locator locate, ReachOf reach_of,
               Mask mask) {
  constexpr int kKeys = is_half<T> ? 64 : 32;
  __shared__ SharedTile<T, kKeys, kDepth> key_tile;
  __shared__ SharedTile<T, kKeys, kWidth> value_tile;

  const QueryBlock<LaneRows<kTiles>::kInBlock> block(queries);
  const LaneRows<kTiles> rows(block.top, queries);
  const auto at = locate(block.head);
  const auto reach = reach_of(at);
  const Index begin = reach.first_key(block.top), end = min(keys, reach.end_key(block.bottom));
  k = k + at[1];
  v = v + at[2];

  if (begin < end) key_tile.start_fetch(k, begin, end);
  const Fragments<T, kTiles, kDepth> own_queries(q + at[0], rows);
  RunningSoftmax<kTiles> softmax;
  Sums<kTiles, kWidth> sums;
  for (Index first = begin; first < end; first += kKeys) {
    await_copies();
    value_tile.start_fetch(v, first, end);
    auto scores = times_transposed(own_queries, key_tile);
    await_copies();
    if (first + kKeys < end) key_tile.start_fetch(k, first + kKeys, end);

    block.template for_each_score<decltype(scores)>(
        reach, rows, first, keys, [&](int h, int i, Index key, bool is_seen) {
          scores(h, i) = is_seen ? mask(scores(h, i) * scale, at, rows[h], key) : -INFINITY;
        });
    softmax.exponentiate(scores, sums);
    add_product(sums, scores, value_tile);
  }

#pragma unroll
  for (int h = 0; h < rows.kCount; ++h) {
    const RowSoftmax row = softmax.template finish<kZeroRows>(h, keys > 0);
    if (!rows.is_real(h)) continue;
    sums.write(&(out + at[3])[rows[h]], h,
               [&](float sum) { return row.factor == 0 ? 0 : sum * row.factor; });
    if (statistics && lane_column(0) == 0)
      reinterpret_cast<RowSoftmax*>(statistics)[block.head * queries + rows[h]] = row;
  }
}
