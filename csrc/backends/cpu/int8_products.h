// Products with quantised weights, as the CPU's own operations.
#pragma once

#include "ir/graph.h"

namespace alnico::cpu {

// Multiplies by constant 8-bit matrices in 8 bits, where the other operand has 8 bits too, or has
// just been dequantised from them.
GraphPtr pack_int8_products(const Graph& graph);

}  // namespace alnico::cpu
