// The operations that the IR itself needs. All others are in ops/.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// name, dtype, shape, invariant: whether it changes so seldom that work on it alone is worth
// keeping
extern const Op placeholder;
extern const Op constant;  // value
extern const Op astype;    // x; dtype
extern const Op sizes;     // values, shape: sizes as an int64 tensor

// x, any number of others. It gives x, and whatever needs it needs the others too.
extern const Op depends;

}  // namespace alnico::ops
