// The operations that the IR itself needs. All others are in ops/.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

extern const Op placeholder;  // name, dtype, shape
extern const Op constant;     // value
extern const Op astype;       // x; dtype
extern const Op sizes;        // values, shape: sizes as an int64 tensor

}  // namespace alnico::ops
