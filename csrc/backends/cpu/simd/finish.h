#pragma once

#include "backends/cpu/simd/table.h"
#include "backends/cpu/simd/vector.h"

namespace alnico::cpu {
namespace {

ALNICO_INLINE void finish_and_store(float* out, int64_t offset, int64_t channel, int64_t lanes,
                                    Vec x, const Finish& finish) {
  if (finish.bias) x += load(finish.bias + channel, lanes);
  if (finish.residual) x += load(finish.residual + offset, lanes);
  store(out + offset, clamp(x, finish.low, finish.high), lanes);
}

}  // namespace
}  // namespace alnico::cpu
