// Attention of one query at a time over a cache (Flash-Decoding). So that few queries still fill
// the GPU, their keys are split among blocks, and a second kernel merges the splits.
#pragma once

#include "combine.cuh"
#include "reach.cuh"

constexpr int kSplitThreads = 128;
constexpr int kFeaturesPerLane = 8;
constexpr Index kFewestKeys = 32;  // A split has a multiple of this many.

// The keys of one query, in at most `most` splits.
struct Splits {
  Index begin, end, size;

  Splits(Causal reach, Index token, Index capacity, Index most)
      : begin(reach.first_key(token)),
        end(min(reach.end_key(token), capacity)),
        size(max((end - begin + most * kFewestKeys - 1) / (most * kFewestKeys), Index(1)) *
             kFewestKeys) {}

  Index count() const { return end > begin ? (end - begin + size - 1) / size : 0; }
};

// What a split leaves for each head: the sums of weighted values, and then these two.
enum PartialField { kPeak, kTotal, kPartialFields };

// The factor that takes weights from one peak to a higher one.
inline float rescaling(float peak, float higher) {
  return peak == higher ? 1 : __expf(peak - higher);
}

// A block takes one split for kHeads heads that share a head of the cache. `kLanes` neighbouring
// threads form a *team*, which takes one key at a time, each thread a few of its features.
//
// The locator gives the offsets of a task, which is a token and those heads, in q, k, v and the
// starts, and last its token.
template <int kHeads, int kLanes, class T, class Cached, class Locator>
void attend_split(Line<const T> q, Line<const Cached> k, Line<const Cached> v, const int64* starts,
                  Index depth, Index width, Index capacity, Index window, Index far, float scale,
                  Count most_splits, float* partials, Locator locate) {
  constexpr int kTeams = kSplitThreads / kLanes, kKeysAtOnce = 2, N = kFeaturesPerLane;
  const Count task = blockIdx.x / most_splits;
  const Index split = blockIdx.x % most_splits;
  const auto at = locate(task);
  const Splits splits(causal_from(starts[at[3]], window, far), at[4], capacity, most_splits);
  if (split >= splits.count()) return;
  const Index begin = splits.begin + split * splits.size,
              end = min(begin + splits.size, splits.end);
  const int team = threadIdx.x / kLanes, feature = threadIdx.x % kLanes * N;

  float queries[kHeads][N], sums[kHeads][N] = {}, peaks[kHeads], totals[kHeads] = {};
#pragma unroll
  for (int h = 0; h < kHeads; ++h) {
    const auto stored = feature < depth ? load<N>(&(q + at[0])[h] + feature) : Pack<T, N>{};
#pragma unroll
    for (int i = 0; i < N; ++i) queries[h][i] = wide(stored.at[i]) * scale;
    peaks[h] = -INFINITY;
  }

  // Each team keeps a softmax over its own keys.
  for (Index first = begin; first < end; first += kTeams * kKeysAtOnce) {
    const auto key_number = [&](int j) { return first + j * kTeams + team; };
    Pack<Cached, N> keys[kKeysAtOnce] = {}, values[kKeysAtOnce] = {};
#pragma unroll
    for (int j = 0; j < kKeysAtOnce; ++j) {
      if (key_number(j) < end && feature < depth)
        keys[j] = load<N>(&(k + at[1])[key_number(j)] + feature);
      if (key_number(j) < end && feature < width)
        values[j] = load<N>(&(v + at[2])[key_number(j)] + feature);
    }
#pragma unroll
    for (int h = 0; h < kHeads; ++h) {
      float scores[kKeysAtOnce], peak = peaks[h];
#pragma unroll
      for (int j = 0; j < kKeysAtOnce; ++j) {
        float score = 0;
#pragma unroll
        for (int i = 0; i < N; ++i) score = fmaf(queries[h][i], wide(keys[j].at[i]), score);
        score = across_lanes<kLanes>(score, Sum());
        scores[j] = key_number(j) < end ? score : -INFINITY;
        peak = fmaxf(peak, scores[j]);
      }
      const float shrink = rescaling(peaks[h], peak), shift = peak == -INFINITY ? 0 : peak;
      peaks[h] = peak;
      totals[h] *= shrink;
#pragma unroll
      for (int i = 0; i < N; ++i) sums[h][i] *= shrink;
#pragma unroll
      for (int j = 0; j < kKeysAtOnce; ++j) {
        const float weight = __expf(scores[j] - shift);
        totals[h] += weight;
#pragma unroll
        for (int i = 0; i < N; ++i) sums[h][i] = fmaf(weight, wide(values[j].at[i]), sums[h][i]);
      }
    }
  }

  // The teams' softmaxes become one.
  constexpr int kFeatures = kLanes * N;
  __shared__ float of_teams[kTeams][kHeads][kFeatures + kPartialFields];
#pragma unroll
  for (int h = 0; h < kHeads; ++h) {
#pragma unroll
    for (int i = 0; i < N; ++i) of_teams[team][h][feature + i] = sums[h][i];
    if (feature > 0) continue;
    of_teams[team][h][kFeatures + kPeak] = peaks[h];
    of_teams[team][h][kFeatures + kTotal] = totals[h];
  }
  __syncthreads();
  for (int i = threadIdx.x; i < kHeads * kFeatures; i += kSplitThreads) {
    const int h = i / kFeatures, column = i % kFeatures;
    float peak = -INFINITY, total = 0, sum = 0;
    for (const auto& other : of_teams) peak = fmaxf(peak, other[h][kFeatures + kPeak]);
    for (const auto& other : of_teams) {
      const float share = rescaling(other[h][kFeatures + kPeak], peak);
      total = fmaf(share, other[h][kFeatures + kTotal], total);
      sum = fmaf(share, other[h][column], sum);
    }
    float* const partial =
        partials + ((task * kHeads + h) * most_splits + split) * (width + kPartialFields);
    if (column < width) partial[column] = sum;
    if (column > 0) continue;
    partial[width + kPeak] = peak;
    partial[width + kTotal] = total;
  }
}

// A warp takes 32 columns of one head of one token, and each warp of a block some of the splits.
// The locator gives the offsets of that head in the result and the starts, and last its token.
template <class T, class Locator>
void merge_splits(const float* partials, const int64* starts, Index width, Index capacity,
                  Index window, Index far, Count most_splits, T* out, Locator locate) {
  constexpr int kWarps = kBlockThreads / kWarpSize;
  const Count strips = (width + kWarpSize - 1) / kWarpSize, head = blockIdx.x / strips;
  const int warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
  const Index column = min(Index(blockIdx.x % strips * kWarpSize + lane), width - 1),
              pitch = width + kPartialFields;
  const auto at = locate(head);
  const Index count =
      Splits(causal_from(starts[at[1]], window, far), at[2], capacity, most_splits).count();
  partials += head * most_splits * pitch;

  float peak = -INFINITY, total = 0, sum = 0;
  for (Index split = lane; split < count; split += kWarpSize)
    peak = fmaxf(peak, partials[split * pitch + width + kPeak]);
  peak = across_warp(peak, [](float a, float b) { return fmaxf(a, b); });
#pragma unroll 8
  for (Index split = warp; split < count; split += kWarps) {
    const float* partial = partials + split * pitch;
    const float share = rescaling(partial[width + kPeak], peak);
    total = fmaf(share, partial[width + kTotal], total);
    sum = fmaf(share, partial[column], sum);
  }

  __shared__ float sums[kWarps][kWarpSize], totals[kWarps];
  sums[warp][lane] = sum;
  if (lane == 0) totals[warp] = total;
  __syncthreads();
  if (warp > 0 || blockIdx.x % strips * kWarpSize + lane >= width) return;
  for (int other = 1; other < kWarps; ++other) {
    sum += sums[other][lane];
    total += totals[other];
  }
  out[at[0] + column] = convert<T>(total == 0 ? 0 : sum / total);
}
