// A few rows of activations times a matrix of weights, whose reading sets the pace.
#pragma once

#include "combine.cuh"
#include "faults.cuh"
#include "tensor_core_weights.cuh"

// Rows of activations as they are stored.
template <class T>
struct Activations {
  static constexpr bool kNormalized = false;

  const T* elements;

  template <int N>
  Pack<T, N> fetch(Index row_start, Index first) const {
    return load<N>(elements + row_start + first);
  }
};

// The same after an RMS norm. A row's factor comes out of the product's sum, so it is applied last,
// and no block waits for it. Until then the elements need bfloat16's range.
struct NormalizedActivations {
  static constexpr bool kNormalized = true;

  const bfloat16 *elements, *weight;
  float eps;

  template <int N>
  Pack<bfloat16, N> fetch(Index row_start, Index first) const {
    constexpr uint32 kMinusZeros = 0x80008000;
    const auto pairs = [](const bfloat16* p) {
      return load<N / 2>(reinterpret_cast<const uint32*>(p));
    };
    auto x = pairs(elements + row_start + first);
    const auto factors = pairs(weight + first);
#pragma unroll
    for (int k = 0; k < N / 2; ++k)
      asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(x.at[k]) : "r"(factors.at[k]), "r"(kMinusZeros));
    return bit_cast<Pack<bfloat16, N>>(x);
  }

  // This thread's share of a row's sum of squares.
  float squares(Index row_start, Index length) const {
    constexpr int N = 8;
    float total = 0;
    for (Index first = threadIdx.x * N; first < length; first += blockDim.x * N) {
      for (bfloat16 x : load<N>(elements + row_start + first).at)
        total = fmaf(wide(x), wide(x), total);
    }
    return total;
  }
};

// out = x @ weights.mT + bias + residual. Either of those two may be nullptr.
//
// A block takes one row of x and a few of the weights, and each thread has kRows of those. In a
// warp, `Weights::kTeams` *teams* take different rows. The threads of a team, and the warps, share
// out the columns. A thread asks for kBatch chunks of each row at once, which keeps memory busy.
template <int kThreads, int kRows, int kBatch, class X, class Weights, class Bias, class Residual,
          class T>
void gemv(X x, Count x_rows, const Weights& weights, Index rows, Bias bias, Residual residual,
          T* out) {
  constexpr int kChunk = Weights::kChunk, kWarps = kThreads / kWarpSize;
  constexpr int kTeams = Weights::kTeams, kTeamSize = kWarpSize / kTeams;
  constexpr int kBlockRows = kRows * kTeams;
  const int warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize, team = lane / kTeamSize;
  // Neighbouring blocks take the same weights, so all but one find them in L2.
  const Index x_row = blockIdx.x % x_rows, top = blockIdx.x / x_rows * kBlockRows;
  const Index x_start = x_row * weights.length;

  // What is added at the end is asked for now, so that the block does not wait for it then.
  const Index own_row = top + threadIdx.x;
  const bool has_row = threadIdx.x < kBlockRows && own_row < rows;
  T own_bias = {}, own_residual = {};
  if constexpr (!is_null<Bias>) own_bias = has_row ? bias[own_row] : T{};
  if constexpr (!is_null<Residual>) own_residual = has_row ? residual[x_row * rows + own_row] : T{};

  float totals[kRows] = {};
  constexpr Index kStride = kWarps * kTeamSize * kChunk;
  for (Index first = (warp * kTeamSize + lane % kTeamSize) * kChunk; first < weights.length;
       first += kBatch * kStride) {
    // Beyond the end of the rows, their last chunks meet zeros.
    const auto place = [&](int b) { return min(first + b * kStride, weights.length - kChunk); };
    typename Weights::Chunk chunks[kBatch][kRows];
    decltype(Weights::fetch_activations(x, 0, 0)) activations[kBatch] = {};
#pragma unroll
    for (int b = 0; b < kBatch; ++b) {
#pragma unroll
      for (int r = 0; r < kRows; ++r)
        chunks[b][r] = weights.fetch(min(top + r * kTeams + team, rows - 1), place(b));
    }
#pragma unroll
    for (int b = 0; b < kBatch; ++b) {
      const auto fetched = Weights::fetch_activations(x, x_start, place(b));
      if (first + b * kStride < weights.length && Weights::takes_activations())
        activations[b] = fetched;
    }
#pragma unroll
    for (int b = 0; b < kBatch; ++b) weights.add_products(totals, chunks[b], activations[b]);
  }

  __shared__ float of_warps[kBlockRows][kWarps], squares_of_warps[kWarps];
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    const float total = across_lanes<kTeamSize>(totals[r], Sum());
    if (lane % kTeamSize == 0) of_warps[r * kTeams + team][warp] = total;
  }
  if constexpr (X::kNormalized) {
    const float squares = across_warp(x.squares(x_start, weights.length), Sum());
    if (lane == 0) squares_of_warps[warp] = squares;
  }
  __syncthreads();
  if (!has_row) return;
  const auto sum = [](const float (&parts)[kWarps]) {
    float total = 0;
    for (float part : parts) total += part;
    return total;
  };
  float y = sum(of_warps[threadIdx.x]);
  if constexpr (X::kNormalized) y /= sqrt(sum(squares_of_warps) / weights.length + x.eps);
  out[x_row * rows + own_row] = convert<T>(y + wide(own_bias) + wide(own_residual));
}

// A thread expands one chunk of one of the rows that `indices` name.
template <class T, class Weights>
void take_rows(const Weights& weights, Index rows, const int64* indices, T* out, Fault* fault) {
  constexpr int kChunk = Weights::kChunk;
  const Count chunks = weights.length / kChunk, i = thread_index();
  const int64 row = checked(indices[i / chunks], rows, fault);
  const auto chunk = weights.fetch(max(row, 0ll), i % chunks * kChunk);
  Pack<T, kChunk> elements;
#pragma unroll
  for (int k = 0; k < kChunk; ++k) elements.at[k] = convert<T>(weights.element(chunk, k));
  store(out + i * kChunk, elements);
}
