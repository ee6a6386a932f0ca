// Attention on the tensor cores, without storing the scores (FlashAttention).
//
// Each of a block's four warps takes 16 queries against a tile of keys at a time,
// and rescales its sums whenever a row's peak rises. The next keys and values arrive meanwhile.
#pragma once

#include "attention_tiles.cuh"
#include "combine.cuh"
#include "reach.cuh"

enum class ZeroRows { none, masked, nan };

// Makes scores of the products of queries and keys. `mask(score, offsets, query, key)` gives a
// masked one, and may be nullptr. Scores are then in units of log(2), which saves a multiplication.
// A mask's numbers would overflow in those.
template <class Mask>
struct Scoring {
  float scale;
  Mask mask;

  template <class At>
  float operator()(float product, At at, Index query, Index key) const {
    if constexpr (is_null<Mask>) {
      return product * (scale * kLog2E);
    } else {
      return mask(product * scale, at, query, key);
    }
  }
  static float exp(float x) { return is_null<Mask> ? fast_exp2(x) : fast_exp(x); }
};

// A weight is exp(score - shift) * factor, and 0 wherever the factor is. One logarithm cannot hold
// both, since a mask may make the shift huge.
struct alignas(8) RowSoftmax {
  float shift, factor;

  template <class Mask, class... Place>
  float weight(Scoring<Mask> scoring, float product, Place... place) const {
    return factor == 0 ? 0 : scoring.exp(scoring(product, place...) - shift) * factor;
  }
};

// A softmax of each of a lane's rows, over the keys so far.
template <class Mask>
class RunningSoftmax {
 public:
  RunningSoftmax() {
#pragma unroll
    for (float& peak : peaks_) peak = -INFINITY;
  }

  // Turns scores into weights relative to each row's peak, and rescales the earlier sums to that.
  template <class T, int kKeys, int kWidth>
  void exponentiate(Sums<T, kKeys>& scores, Sums<T, kWidth>& sums) {
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      float peak = peaks_[h];
#pragma unroll
      for (int i = 0; i < scores.kShare; ++i) peak = fmaxf(peak, scores(h, i));
      const float earlier = peaks_[h];
      peaks_[h] = across_row(peak, [](float a, float b) { return fmaxf(a, b); });
      const float own_shift = shift(h), rescale = Scoring<Mask>::exp(earlier - own_shift);
      totals_[h] *= rescale;
#pragma unroll
      for (int i = 0; i < sums.kShare; ++i) sums(h, i) *= rescale;
#pragma unroll
      for (int i = 0; i < scores.kShare; ++i)
        totals_[h] += scores(h, i) = Scoring<Mask>::exp(scores(h, i) - own_shift);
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

  float peaks_[2], totals_[2] = {};
};

// The queries of this block. The last have the most keys if it is causal, so they start first.
struct QueryBlock {
  Count head;
  Index top, bottom;

  explicit QueryBlock(Index queries) {
    const Count blocks = (queries + kOwnRows - 1) / kOwnRows;
    head = blockIdx.x / blocks;
    top = ((head + 1) * blocks - 1 - blockIdx.x) * kOwnRows;
    bottom = min(top + kOwnRows, queries) - 1;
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

template <class T, int kRows, int kDepth, int kWidth>
struct KeysAndValues {
  SharedTile<T, kRows, kDepth> keys;
  SharedTile<T, kRows, kWidth> values;

  void start_fetch(Line<const T> k, Line<const T> v, Index first, Index end) {
    if (first >= end) return;
    keys.start_fetch(k, first, end);
    values.start_fetch(v, first, end);
  }
};

// `locate` gives the offsets of a head in q, k, v and the result, and then in any other operand.
// `reach_of(offsets)` gives its `Causal` or `Unrestricted`. `statistics`, unless it is null,
// receives a `RowSoftmax` for each query.
template <int kDepth, int kWidth, ZeroRows kZeroRows, class T, class Locator, class ReachOf,
          class Mask>
void attention(Line<const T> q, Line<const T> k, Line<const T> v, Line<T> out, float* statistics,
               Index queries, Index keys, float scale, Locator locate, ReachOf reach_of,
               Mask mask) {
  constexpr int kKeys = most_tile_rows<T, kDepth, kWidth>();
  __shared__ KeysAndValues<T, kKeys, kDepth, kWidth> tiles[2];
  __shared__ OwnRows<T, kDepth> query_rows;

  const QueryBlock block(queries);
  const LaneRows rows = {block.top, queries};
  const auto at = locate(block.head);
  const auto reach = reach_of(at);
  const Index begin = reach.first_key(block.top), end = min(keys, reach.end_key(block.bottom));
  const Scoring<Mask> scoring = {scale, mask};

  tiles[0].start_fetch(k + at[1], v + at[2], begin, end);
  const auto& own_queries = query_rows.hold(q + at[0], rows);
  RunningSoftmax<Mask> softmax;
  Sums<T, kWidth> sums;
  int stage = 0;
  for (Index first = begin; first < end; first += kKeys, stage ^= 1) {
    await_tiles<T>();
    auto scores = times_transposed(own_queries, tiles[stage].keys);
    tiles[stage ^ 1].start_fetch(k + at[1], v + at[2], first + kKeys, end);
    await_products<T>(scores);

    block.template for_each_score<decltype(scores)>(
        reach, rows, first, keys, [&](int h, int i, Index key, bool is_seen) {
          scores(h, i) = is_seen ? scoring(scores(h, i), at, rows[h], key) : -INFINITY;
        });
    softmax.exponentiate(scores, sums);
    add_product(sums, scores, tiles[stage].values);
    await_products<T>(sums);
  }

#pragma unroll
  for (int h = 0; h < 2; ++h) {
    const RowSoftmax row = softmax.template finish<kZeroRows>(h, keys > 0);
    if (!rows.is_real(h)) continue;
    sums.write(&(out + at[3])[rows[h]], h,
               [&](float sum) { return row.factor == 0 ? 0 : sum * row.factor; });
    if (statistics && lane_column(0) == 0)
      reinterpret_cast<RowSoftmax*>(statistics)[block.head * queries + rows[h]] = row;
  }
}
