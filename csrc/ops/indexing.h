// Operations that pick elements by index. Negative indices count from the end.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

extern const Op take;  // x, indices; axis, which the axes of `indices` replace

}  // namespace alnico::ops
