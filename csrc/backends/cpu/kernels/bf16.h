// Products in bfloat16, for `Precision::fast`. See simd/bf16.h.
#pragma once

#include "backends/cpu/simd/bf16.h"
#include "core/layout.h"

namespace alnico::cpu {

// What the elements of a product's operands hold. The result is float32 either way.
enum class Elements { floats, bf16 };

// Those for the panels of `simd()`. They emulate the instruction if the CPU lacks it.
const Bf16Kernels& bf16_kernels();

// Whether they beat float32 on this CPU, or ALNICO_BFLOAT16 says to use them regardless.
bool bf16_is_worthwhile();

// What reports call the kernels that run.
const char* bf16_method();

// `out` is half as long as `x` along `axis`, and is dense in this order.
Shape bf16_order(const Layout& x, int axis);
void round_to_bf16(const View& x, int axis, const View& out);

}  // namespace alnico::cpu
