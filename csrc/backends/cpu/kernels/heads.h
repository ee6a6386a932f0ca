// What the forward and backward passes of attention share: each head's matrices, and their
// weights.
#pragma once

#include <optional>

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/readable.h"
#include "core/strided_loop.h"

namespace alnico::cpu {

// One matrix for each head, under the output's batch axes.
class Heads {
 public:
  Heads(const View& view, Shape batch, int64_t rows, int64_t columns);

  template <class T = float>
  T* row(int64_t head, int64_t index = 0) const {
    return view_.data<T>() + loop_.at(head)[0] + index * row_stride();
  }
  int64_t row_stride() const { return view_.strides[view_.rank() - 2]; }
  int64_t column_stride() const { return view_.strides.back(); }

 private:
  View view_;
  StridedLoop<1> loop_;
};

// Turns products of queries and keys into weights.
class Weigher {
 public:
  Weigher(std::span<const View> masks, const Shape& batch, int64_t queries, int64_t keys,
          const AttentionOptions& options);

  // From one row of scores to the next.
  int64_t pitch() const { return block_.pitch; }
  // How many keys the queries before `end` can see, in whole panels.
  int64_t visible_keys(int64_t end) const;
  // See `Simd::attention_weights`. The rows start at query `top`, and have `length` scores.
  void weigh(float* scores, int64_t head, int64_t top, int64_t rows, int64_t length,
             float* factors) const;
  // A query's row of a bool mask, or null.
  const uint8_t* keeps(int64_t head, int64_t query) const;

 private:
  SmallVector<Readable, 2> rows_;
  std::optional<Heads> addends_, keeps_;
  ScoreBlock block_;
  bool causal_;
};

}  // namespace alnico::cpu
