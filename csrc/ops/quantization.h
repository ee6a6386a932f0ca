// Floats as small integers.
//
// A scale or a zero point is a scalar; or a vector along `axis`; or it has the rank of x, and each
// of its elements serves one block of an even grid over x.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// x, scale, zero point; axis, dtype. round(x / scale) + zero point, saturated, with ties to even.
extern const Op quantize;
// x, scale, zero point; axis, dtype. (x - zero point) * scale.
extern const Op dequantize;
// x, table (blocks..., entries), with no axes of blocks or one for each of x; axis. If there is an
// axis, the table has one more, and the vector that each element selects lies along `axis`.
extern const Op dequantize_lut;

// a, b, and a zero point that broadcasts to each. Gives (a - zero) @ (b - zero) of 8-bit integers,
// as int32.
extern const Op integer_matmul;

}  // namespace alnico::ops
