// Products with quantised weights, as the CPU's own operations.
#pragma once

#include "ir/graph.h"

namespace alnico::cpu {

// See `Backend::store_weights`. It packs the matrices that one `integer_matmul` alone reads.
GraphPtr store_int8_weights(const Graph& graph);

// Multiplies by constant 8-bit matrices and filters in 8 bits, where the other operand has 8 bits
// too, or has just been dequantised from them.
GraphPtr pack_int8_products(const Graph& graph);

}  // namespace alnico::cpu
