// The layers of a network that stays in 8 bits. Operands are int8 or uint8, and results have the
// channels innermost.
#pragma once

#include "backends/cpu/kernels/window.h"
#include "backends/cpu/simd/int8.h"

namespace alnico::cpu {

// `packed` has a matrix from `pack_int8` for each group, whose rows go by tap and then by channel.
// `out` is int32, or bytes if the requantisation has scales.
void int8_conv(const View& x, int32_t x_zero, const int32_t* packed, int64_t groups,
               const Window& window, const View& out, const Requantization& requantization);

// Beyond this, a depthwise sum might not be exact in float32.
inline constexpr int64_t kMostDepthwiseTaps = 256;

// `weights` are less their zero points, by tap and then by channel.
void int8_depthwise_conv(const View& x, int32_t x_zero, const float* weights, const Window& window,
                         const View& out, const Requantization& requantization);

void int8_max_pool(const View& x, const Window& window, const View& out);

// The operands have the shape of `out`. They take the place of those in `sum`.
void int8_add(const View& a, const View& b, Int8Sum sum, const View& out);

}  // namespace alnico::cpu
