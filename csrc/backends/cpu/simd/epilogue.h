#pragma once

#include "backends/cpu/simd/table.h"
#include "backends/cpu/simd/vector.h"

namespace alnico::cpu {
namespace {

ALNICO_INLINE void finish_and_store(float* out, int64_t offset, int64_t channel, int64_t lanes,
                                    Vec x, const TileEpilogue& finish) {
  if (finish.bias) x += load(finish.bias + channel, lanes);
  if (finish.residual) x += load(finish.residual + offset, lanes);
  store(out + offset, clamp(x, finish.low, finish.high), lanes);
}

[[gnu::flatten, maybe_unused]] void finish_row(float* out, const float* sums, int64_t length,
                                               const TileEpilogue& finish) {
  for_each_vector(length, [&](int64_t i, int64_t lanes) {
    finish_and_store(out, i, i, lanes, load(sums + i, lanes), finish);
  });
}

}  // namespace
}  // namespace alnico::cpu
