// The CPU's own operations on 8-bit integers.
//
// A product gives int32. With two more operands, a float32 scale and a bias for each column, it is
// requantised to `dtype` as in simd/int8.h, with the attributes low, high and zero.
#pragma once

#include "ir/op.h"

namespace alnico::cpu {

extern const Op
    pack_int8_op;  // A stack of matrices, and the int32 zero points of all their columns
extern const Op unpack_int8_op;  // packed; shape and dtype, which are those of its one matrix
extern const Op int8_matmul_op;  // a, its int32 zero point, packed; shape, which is that of b
// x, its int32 zero point, the weights as in kernels/int8_layers.h; those of conv, and the filter's
// shape
extern const Op int8_conv_op;
// a, b; a_scale, b_scale, a_zero, b_zero, and those that requantise
extern const Op int8_add_op;

}  // namespace alnico::cpu
