// float32 windows that keep channels, or small groups of them, apart. The output has the channels
// innermost.
#pragma once

#include "backends/cpu/kernels/epilogue.h"
#include "backends/cpu/kernels/window.h"

namespace alnico::cpu {

// Whether `depthwise_conv` takes groups with this many inputs, and as many outputs.
bool is_narrow_group(int64_t channels);
// `packed` has as many elements as `weights`.
void pack_depthwise(float* packed, const View& weights);
void depthwise_conv(const View& x, const float* packed, int64_t group, const Window& window,
                    const View& out, const Epilogue& epilogue);

void max_pool(const View& x, const Window& window, const View& out);
void avg_pool(const View& x, const Window& window, bool count_padding, const View& out);

// Each window's cotangent goes to the first of its largest cells.
void max_pool_gradient(const View& x, const View& cotangent, const Window& window, const View& out);

}  // namespace alnico::cpu
