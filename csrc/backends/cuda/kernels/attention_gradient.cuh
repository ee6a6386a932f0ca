// The gradient of attention, which computes the weights again from each row's statistics. One
// kernel sums over the keys and one over the queries, so that neither needs atomics.
//
// With weights P, the result O and its cotangent G, the scores' cotangent is P * (G @ V.T - mean),
// where a row's `mean` is G . O.
#pragma once

#include "attention.cuh"

// What the first kernel leaves to the second for each query.
struct alignas(16) RowTerms {
  RowSoftmax softmax;
  float mean;
};

// The order of a locator's offsets. The mask's is the same as in `attention`.
enum GradientOperand { kQ, kK, kV, kG, kMask, kResult, kOfQ, kOfK, kOfV };

// `is_kept(offsets, query, key)` is false where a mask has replaced the score.
template <int kDepth, int kWidth, class T, class Locator, class Reach, class Mask, class IsKept>
void gradient_of_queries(Line<const T> q, Line<const T> k, Line<const T> v, Line<const T> g,
                         Line<const T> result, const float* statistics, Line<T> of_q, float* terms,
                         Index queries, Index keys, float scale, Locator locate, Reach reach,
                         Mask mask, IsKept is_kept) {
  constexpr int kKeys = most_tile_rows<T, kDepth, kWidth>();
  __shared__ KeysAndValues<T, kKeys, kDepth, kWidth> tiles[2];
  __shared__ OwnRows<T, kDepth> query_rows;
  __shared__ OwnRows<T, kWidth> cotangent_rows;

  const QueryBlock block(queries);
  const LaneRows rows = {block.top, queries};
  const auto at = locate(block.head);
  const Index end = min(keys, reach.end_key(block.bottom));
  const Scoring<Mask> scoring = {scale, mask};

  tiles[0].start_fetch(k + at[kK], v + at[kV], 0, end);
  const auto& own_queries = query_rows.hold(q + at[kQ], rows);
  const auto& own_cotangents = cotangent_rows.hold(g + at[kG], rows);
  const Fragments<T, kWidth> cotangents(g + at[kG], rows), results(result + at[kResult], rows);
  RowTerms own[2];
#pragma unroll
  for (int h = 0; h < 2; ++h) {
    float mean = 0;
#pragma unroll
    for (int i = 0; i < kWidth / 4; ++i) mean = fmaf(cotangents(h, i), results(h, i), mean);
    const Count row = block.head * queries + rows[h];
    own[h] = {reinterpret_cast<const RowSoftmax*>(statistics)[row], across_row(mean, Sum())};
    if (rows.is_real(h) && lane_column(0) == 0) reinterpret_cast<RowTerms*>(terms)[row] = own[h];
  }

  Sums<T, kDepth> sums;
  int stage = 0;
  for (Index first = 0; first < end; first += kKeys, stage ^= 1) {
    await_tiles<T>();
    auto products = times_transposed(own_queries, tiles[stage].keys);
    auto slopes = times_transposed(own_cotangents, tiles[stage].values);
    tiles[stage ^ 1].start_fetch(k + at[kK], v + at[kV], first + kKeys, end);
    await_products<T>(products, slopes);
    block.template for_each_score<decltype(slopes)>(
        reach, rows, first, keys, [&](int h, int i, Index key, bool is_seen) {
          slopes(h, i) = is_seen && is_kept(at, rows[h], key)
                             ? own[h].softmax.weight(scoring, products(h, i), at, rows[h], key) *
                                   (slopes(h, i) - own[h].mean)
                             : 0;
        });
    add_product(sums, slopes, tiles[stage].keys);
    await_products<T>(sums);
  }

#pragma unroll
  for (int h = 0; h < 2; ++h) {
    if (rows.is_real(h))
      sums.write(&(of_q + at[kOfQ])[rows[h]], h, [&](float sum) { return sum * scale; });
  }
}

// Everything is transposed here: a warp's rows are keys, and the shared tiles hold queries. It may
// give only one of the two gradients, since registers cannot hold both for the widest heads.
template <int kDepth, int kWidth, bool kGivesKeys, bool kGivesValues, class T, class Locator,
          class Reach, class Mask, class IsKept>
void gradient_of_keys(Line<const T> q, Line<const T> k, Line<const T> v, Line<const T> g,
                      const float* terms, Line<T> of_k, Line<T> of_v, Index queries, Index keys,
                      float scale, Locator locate, Reach reach, Mask mask, IsKept is_kept) {
  // Wide rows leave few registers for the scores.
  constexpr int kMostQueries = most_tile_rows<T, kDepth, kWidth>();
  constexpr int kQueries = kDepth + kWidth > 128 && kMostQueries > 32 ? 32 : kMostQueries;
  __shared__ SharedTile<T, kQueries, kDepth> query_tiles[2];
  __shared__ SharedTile<T, kQueries, kWidth> cotangent_tiles[2];
  __shared__ RowTerms term_tiles[2][kQueries];
  __shared__ OwnRows<T, kDepth> key_rows;
  __shared__ OwnRows<T, kWidth> value_rows;

  const Count blocks = (keys + kOwnRows - 1) / kOwnRows, head = blockIdx.x / blocks;
  const Index top = (blockIdx.x - head * blocks) * kOwnRows;
  const LaneRows rows = {top, keys};
  const auto at = locate(head);
  const auto start_fetch = [&](int stage, Index first) {
    if (first >= queries) return;
    query_tiles[stage].start_fetch(q + at[kQ], first, queries);
    cotangent_tiles[stage].start_fetch(g + at[kG], first, queries);
    if (threadIdx.x >= kQueries) return;
    const Count row = head * queries + min(first + Index(threadIdx.x), queries - 1);
    start_copy(&term_tiles[stage][threadIdx.x], reinterpret_cast<const RowTerms*>(terms) + row,
               false);
  };

  const Scoring<Mask> scoring = {scale, mask};
  const Index begin = reach.first_query(top);
  start_fetch(0, begin);
  const auto& own_keys = key_rows.hold(k + at[kK], rows);
  const auto& own_values = value_rows.hold(v + at[kV], rows);
  Sums<T, kDepth> key_sums;
  Sums<T, kWidth> value_sums;
  int stage = 0;
  for (Index first = begin; first < queries; first += kQueries, stage ^= 1) {
    await_tiles<T>();
    auto weights = times_transposed(own_keys, query_tiles[stage]);
    Sums<T, kQueries> slopes;
    if constexpr (kGivesKeys) slopes = times_transposed(own_values, cotangent_tiles[stage]);
    start_fetch(stage ^ 1, first + kQueries);
    await_products<T>(weights, slopes);
    const auto differentiate = [&](int h, int i, bool is_seen) {
      const Index query = first + lane_column(i);
      const RowTerms own = term_tiles[stage][lane_column(i)];
      weights(h, i) = is_seen ? own.softmax.weight(scoring, weights(h, i), at, query, rows[h]) : 0;
      slopes(h, i) =
          is_seen && is_kept(at, query, rows[h]) ? weights(h, i) * (slopes(h, i) - own.mean) : 0;
    };
    if (first >= reach.first_query(top + kOwnRows - 1) && first + kQueries <= queries) {
      weights.for_each([&](int h, int i) { differentiate(h, i, true); });
    } else {
      weights.for_each([&](int h, int i) {
        const Index query = first + lane_column(i);
        differentiate(h, i, query >= reach.first_query(rows[h]) && query < queries);
      });
    }
    if constexpr (kGivesValues) add_product(value_sums, weights, cotangent_tiles[stage]);
    if constexpr (kGivesKeys) add_product(key_sums, slopes, query_tiles[stage]);
    if constexpr (kGivesValues) await_products<T>(value_sums);
    if constexpr (kGivesKeys) await_products<T>(key_sums);
  }

#pragma unroll
  for (int h = 0; h < 2; ++h) {
    if (!rows.is_real(h)) continue;
    if constexpr (kGivesKeys)
      key_sums.write(&(of_k + at[kOfK])[rows[h]], h, [&](float sum) { return sum * scale; });
    if constexpr (kGivesValues)
      value_sums.write(&(of_v + at[kOfV])[rows[h]], h, [](float sum) { return sum; });
  }
}
