// Operations that make a tensor from sizes, or a size from a tensor.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

extern const Op iota;  // count: 0, 1, ..., count - 1 as int64
extern const Op full;  // value; shape, dtype

// x: an empty tensor of shape (x, 0). This is how a tensor's value becomes a size.
extern const Op read_size;

}  // namespace alnico::ops
