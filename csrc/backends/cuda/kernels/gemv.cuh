// A few rows of activations times a matrix of weights, whose reading sets the pace.
#pragma once

#include "combine.cuh"
#include "faults.cuh"
#include "weights.cuh"

// A block takes one row of x and this many of the weights. Its threads share out the columns.
constexpr int kGemvRows = 4, kGemvThreads = 128;

// Starts to bring a block's weights into L2, which is harmless even before they are final.
template <class Weights>
void prefetch_rows(const Weights& weights, Index rows, Count x_rows) {
  constexpr Index kLineBytes = 128;
  const Index top = blockIdx.x / x_rows * kGemvRows,
              bytes = min(Index(kGemvRows), rows - top) * weights.row_bytes();
  for (Index at = threadIdx.x * kLineBytes; at < bytes; at += kGemvThreads * kLineBytes)
    asm volatile(
        "prefetch.global.L2 [%0];" ::"l"(static_cast<const char*>(weights.row_start(top)) + at));
}

// out = x @ weights.mT + bias + residual. Either of those two may be nullptr.
template <class T, class Weights, class Bias, class Residual>
void gemv(const T* x, Count x_rows, const Weights& weights, Index rows, Bias bias,
          Residual residual, T* out) {
  constexpr int kChunk = Weights::kChunk, kWarps = kGemvThreads / kWarpSize;
  constexpr int kUnroll = kChunk < 32 ? 2 : 1;  // Small chunks need more loads in flight.
  // Neighbouring blocks take the same weights, so all but one find them in L2.
  const Index x_row = blockIdx.x % x_rows, top = blockIdx.x / x_rows * kGemvRows;
  x += x_row * weights.length;

  float totals[kGemvRows] = {};
#pragma unroll kUnroll
  for (Index first = threadIdx.x * kChunk; first < weights.length; first += kGemvThreads * kChunk) {
    typename Weights::Chunk chunks[kGemvRows];
#pragma unroll
    for (int r = 0; r < kGemvRows; ++r) chunks[r] = weights.fetch(min(top + r, rows - 1), first);
    const auto stored = load<kChunk>(x + first);
    float activations[kChunk];
#pragma unroll
    for (int k = 0; k < kChunk; ++k) activations[k] = wide(stored.at[k]);
#pragma unroll
    for (int r = 0; r < kGemvRows; ++r)
      totals[r] = weights.template dot<T>(chunks[r], activations, totals[r]);
  }

  __shared__ float of_warps[kGemvRows][kWarps];
#pragma unroll
  for (int r = 0; r < kGemvRows; ++r) {
    const float total = across_warp(totals[r], Sum());
    if (threadIdx.x % kWarpSize == 0) of_warps[r][threadIdx.x / kWarpSize] = total;
  }
  __syncthreads();
  const Index row = top + threadIdx.x;
  if (threadIdx.x >= kGemvRows || row >= rows) return;
  float y = 0;
  for (float part : of_warps[threadIdx.x]) y += part;
  if constexpr (!is_same<Bias, decltype(nullptr)>) y += wide(bias[row]);
  if constexpr (!is_same<Residual, decltype(nullptr)>) y += wide(residual[x_row * rows + row]);
  out[x_row * rows + row] = convert<T>(y);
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
