// Winograd's method for 3x3 convolutions of stride 1. Each tile of `size` x `size` outputs takes
// (size + 2)^2 multiplications per pair of channels in place of 9 size^2.
#pragma once

#include "backends/cpu/kernels/epilogue.h"
#include "backends/cpu/kernels/window.h"

namespace alnico::cpu {

constexpr int64_t winograd_points(int size) { return (size + 2) * (size + 2); }

// 4, 2, or 0 if the direct method should be faster. `positions` may be empty if it is unknown.
// `direct_cost` is that of one of the direct method's multiplications, over one of these.
int best_winograd_tile(int64_t channels, int64_t outputs, const Shape& positions,
                       double direct_cost);

// One packed (channels, outputs) matrix for each point.
void pack_winograd(float* packed, const View& weights, int size);

void winograd_conv(const View& x, const float* packed, int size, const Window& window,
                   const View& out, const Epilogue& epilogue);

}  // namespace alnico::cpu
