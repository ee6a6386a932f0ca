// float32 windows that treat each channel alone. The output is dense with the channels innermost.
#pragma once

#include "backends/cpu/kernels/epilogue.h"
#include "backends/cpu/kernels/window.h"

namespace alnico::cpu {

// `weights` is [tap][channel].
void depthwise_conv(const View& x, const float* weights, const Window& window, const View& out,
                    const Epilogue& epilogue);
void max_pool(const View& x, const Window& window, const View& out);
void avg_pool(const View& x, const Window& window, bool count_padding, const View& out);

// Each window's cotangent goes to the first of its largest cells.
void max_pool_gradient(const View& x, const View& cotangent, const Window& window, const View& out);

}  // namespace alnico::cpu
