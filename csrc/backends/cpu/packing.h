// The CPU's own operations, which take weights in the layouts that its kernels read.
#pragma once

#include "backends/cpu/kernels/conv.h"
#include "ir/graph.h"

namespace alnico::cpu {

extern const Op round_to_bf16_op;  // x; axis
extern const Op pack_matrix_op;    // b
extern const Op unpack_matrix_op;  // packed; shape
extern const Op pack_rows_op;      // x, which it makes row-major
extern const Op half_matmul_op;    // a, b.mT in a half type; bf16, if it may round to that
extern const Op packed_matmul_op;  // a, packed; shape, which is that of b, and bf16
extern const Op pack_filter_op;    // weight; shape, groups, method
extern const Op packed_conv_op;    // x, packed; those of conv, and shape and method

// Smaller weights are not worth keeping narrow, or only once.
inline constexpr int64_t kLeastStoredBytes = 64 << 10;

Filter filter_of(const Attrs& attrs);
Window window_of(const Attrs& attrs, const Shape& kernel);

// See `Backend::store_weights`. Float32 matrices that only products read are packed, and half ones
// get the order in which those read them. With `may_round`, the former stay as they are.
GraphPtr store_weights(const Graph& graph, bool may_round);

// Gives float32 products and convolutions with constant weights their packed forms. With
// `may_round`, they multiply in bfloat16. Weights of a half type stay in that type.
GraphPtr pack_weights(const Graph& graph, bool may_round);

}  // namespace alnico::cpu
