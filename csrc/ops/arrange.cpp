#include "ops/arrange.h"

#include "ops/creation.h"

namespace alnico::ops {

Value with_shape(const Value& x, const Dims& shape) { return reshape({x}, {{"shape", shape}}); }

Value with_axes(const Value& x, const Shape& axes) { return expand_dims({x}, {{"axes", axes}}); }

Value in_order(const Value& x, const Shape& axes) {
  return axes == axis_range(0, x.rank()) ? x : permute_dims({x}, {{"axes", axes}});
}

Value spread_to(const Value& x, const Dims& shape) {
  return x.shape() == shape ? x : broadcast_to({x}, {{"shape", shape}});
}

Value between(const Value& x, int axis, Attr start, Attr stop) {
  return slice({x}, {{"axis", axis}, {"start", std::move(start)}, {"stop", std::move(stop)}});
}

Value at_index(const Value& x, int axis, const Dim& index) {
  return pick({x}, {{"axis", axis}, {"index", index}});
}

Value along(const Value& vector, int axis, int rank) {
  if (vector.rank() == 0) return vector;
  Dims shape(rank - axis, 1);
  shape[0] = vector.size(0);
  return with_shape(vector, shape);
}

Value counting(const Dim& count) { return iota({}, {{"count", count}}); }

}  // namespace alnico::ops
