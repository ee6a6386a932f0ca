#pragma once

#include <span>

#include "backends/cpu/simd/table.h"
#include "core/layout.h"

namespace alnico::cpu {

struct AttentionOptions {
  float scale;
  float fill;  // The score where a bool mask is false.
  bool causal;
  ZeroRows zero_rows;
  bool may_round = false;  // Whether matrix units may multiply in bfloat16, going forward.
};

// float32 attention, as in ops/attention.h, over a block of queries at a time: memory is linear in
// the length. The last axis of `out` has stride 1. There is at most one mask of each kind.
void attention(const View& query, const View& key, const View& value, std::span<const View> masks,
               const AttentionOptions& options, const View& out);

// The cotangents of the query, the key and the value, each with all the batch axes. The weights are
// computed again, so memory stays linear.
void attention_gradient(const View& query, const View& key, const View& value,
                        const View& cotangent, std::span<const View> masks,
                        const AttentionOptions& options, std::span<const View> out);

}  // namespace alnico::cpu
