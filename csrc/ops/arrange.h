// Short spellings of the views and lookups that decompositions use most.
#pragma once

#include "ops/shape.h"

namespace alnico::ops {

Value with_shape(const Value& x, const Dims& shape);
// x, which must turn out to have this shape. Unlike a reshape, that checks empty tensors too.
Value expecting(const Value& x, const Dims& shape);
// With new axes of size 1, at positions in the result.
Value with_axes(const Value& x, const Shape& axes);
// With its axes permuted.
Value in_order(const Value& x, const Shape& axes);
Value spread_to(const Value& x, const Dims& shape);
// x[start:stop] along an axis.
Value between(const Value& x, int axis, Attr start, Attr stop);
Value at_index(const Value& x, int axis, const Dim& index);
// A vector, or a scalar, in a shape that broadcasts along one axis of a tensor of the given rank.
Value along(const Value& vector, int axis, int rank);
// 0, 1, ..., count - 1.
Value counting(const Dim& count);

// The first shape followed by the second.
inline Dims joined(Dims first, const Dims& second) {
  first.append(second);
  return first;
}

}  // namespace alnico::ops
