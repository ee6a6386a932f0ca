// Reductions. Each takes x; axes (None for all), keepdims. The result has the type of x.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

extern const Op sum, prod, max, min, mean;

// Applies one of them and keeps the reduced axes, with size 1.
inline Value reduce_keeping(const Op& op, const Value& x, Attr axes) {
  return op({x}, {{"axes", std::move(axes)}, {"keepdims", true}});
}

}  // namespace alnico::ops
