// Matrices that are stored as integer codes, with a scale for each group along their rows.
//
// Such a matrix of shape (N, K) is these operands, in this order:
//   codes          uint8 (N, K * bits / 8), packed as in core/bit_planes.h
//   scales         (N, groups)
//   block_scales   (N, blocks), only with `two_level`. Each multiplies a run of the scales.
//   offsets        (N, groups), optional
//   block_offsets  (N, blocks), only with offsets and `two_level`
// and the attributes `bits`, `zero_point` and `two_level`. An element is
// (code - zero_point) * scale + offset, computed in float32.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// x (..., K), the matrix; transposed, round_activations. Gives x @ matrix.mT, or without
// `transposed` x @ matrix, in the type of x. With `round_activations`, which `precision="fast"`
// sets, a back end may first round x to 8 bits in small groups. Only x has a gradient.
extern const Op quantized_matmul;
// indices, the matrix; dtype. Gives the rows that the indices name.
extern const Op quantized_take;

// codes (..., K), each from 0 to 2^bits - 1; bits. Packs them.
extern const Op pack_codes;
// x (N, K); bits, group_size. Gives packed codes and float16 scales, for a zero point of
// 2^(bits - 1). Each scale is the best of a few, by least squares.
extern const Op quantize_groups;

// The positions of a matrix's operands in either call, which are -1 for those that it lacks.
struct QuantizedOperands {
  static constexpr int kAbsent = -1, kCodes = 1, kScales = 2;
  int block_scales = kAbsent, offsets = kAbsent, block_offsets = kAbsent;

  QuantizedOperands(int operand_count, const Attrs& attrs);
};

// The scales that `quantize_groups` tries put a group's extreme at these multiples of the lowest
// code.
inline constexpr float kScaleCandidates[] = {1, 0.875f, 0.9375f, 1.0625f, 1.125f};

}  // namespace alnico::ops
