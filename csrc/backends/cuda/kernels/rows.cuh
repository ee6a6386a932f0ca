// Layers that normalise each row of a row-major matrix, with a warp or a block for each row.
#pragma once

#include "combine.cuh"
#include "geometry.cuh"

// The share of a row that one of its kThreads has, which it takes N elements at a time.
template <int N, int kThreads, class T>
class RowShare {
 public:
  RowShare(const T* x, T* out, Index length)
      : x_(x + row() * length), out_(out + row() * length), length_(length) {}

  static Index row() { return thread_index() / kThreads; }
  float first_element() const { return wide(load<N>(x_).at[0]); }

  // Combines `term(x)` over the whole row.
  template <class Combine, class Term>
  float reduce(float start, Combine combine, Term term) const {
    float total = start;
    for (Index at = first_; at < length_; at += kThreads * N) {
      const auto pack = load<N>(x_ + at);
#pragma unroll
      for (int k = 0; k < N; ++k) total = combine(total, term(wide(pack.at[k])));
    }
    total = across_warp(total, combine);
    if constexpr (kThreads > kWarpSize) {
      __shared__ float of_warps[kThreads / kWarpSize];
      __syncthreads();  // An earlier call may still be reading them.
      if (threadIdx.x % kWarpSize == 0) of_warps[threadIdx.x / kWarpSize] = total;
      __syncthreads();
      total = start;
      for (float part : of_warps) total = combine(total, part);
    }
    return total;
  }

  // Writes `f(x)` times the weight plus the bias, either of which may be nullptr.
  template <class F, class Weight, class Bias>
  void write(F f, Weight weight, Bias bias) const {
    constexpr bool kHasWeight = !is_null<Weight>, kHasBias = !is_null<Bias>;
    for (Index at = first_; at < length_; at += kThreads * N) {
      auto pack = load<N>(x_ + at);
      Pack<T, N> weights, biases;
      if constexpr (kHasWeight) weights = load<N>(weight + at);
      if constexpr (kHasBias) biases = load<N>(bias + at);
#pragma unroll
      for (int k = 0; k < N; ++k) {
        float y = f(wide(pack.at[k]));
        if constexpr (kHasWeight) y *= wide(weights.at[k]);
        if constexpr (kHasBias) y += wide(biases.at[k]);
        pack.at[k] = convert<T>(y);
      }
      store(out_ + at, pack);
    }
  }

 private:
  const T* x_;
  T* out_;
  Index length_, first_ = threadIdx.x % kThreads * N;
};

template <int N, int kThreads, class T>
void softmax(const T* x, T* out, Index rows, Index length) {
  const RowShare<N, kThreads, T> share(x, out, length);
  if (share.row() >= rows) return;
  const float peak = share.reduce(
      -INFINITY, [](float a, float b) { return fmaxf(a, b); }, [](float x) { return x; });
  const float scale = 1 / share.reduce(0, Sum(), [&](float x) { return exp(x - peak); });
  share.write([&](float x) { return exp(x - peak) * scale; }, nullptr, nullptr);
}

// The mean is measured from the row's first element, so that a constant row gives exact zeros.
template <int N, int kThreads, class T, class Weight, class Bias>
void layer_norm(const T* x, T* out, Index rows, Index length, float eps, Weight weight, Bias bias) {
  const RowShare<N, kThreads, T> share(x, out, length);
  if (share.row() >= rows) return;
  const float origin = share.first_element();
  const float mean = origin + share.reduce(0, Sum(), [&](float x) { return x - origin; }) / length;
  const float variance =
      share.reduce(0, Sum(), [&](float x) { return (x - mean) * (x - mean); }) / length;
  const float scale = 1 / sqrt(variance + eps);
  share.write([&](float x) { return (x - mean) * scale; }, weight, bias);
}

template <int N, int kThreads, class T, class Weight>
void rms_norm(const T* x, T* out, Index rows, Index length, float eps, Weight weight) {
  const RowShare<N, kThreads, T> share(x, out, length);
  if (share.row() >= rows) return;
  const float scale =
      1 / sqrt(share.reduce(0, Sum(), [](float x) { return x * x; }) / length + eps);
  share.write([&](float x) { return x * scale; }, weight, nullptr);
}
