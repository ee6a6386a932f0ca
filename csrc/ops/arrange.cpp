#include "ops/arrange.h"

#include "ops/creation.h"
#include "ops/gradient.h"

namespace alnico::ops {
namespace {

const Op expect_shape({
    .name = "expect_shape",
    .inputs = {1},
    .attributes = {{"shape", Attr::Kind::integers}},
    .infer = [](Call& call) -> Types {
      const Dims& shape = call.attr("shape").dims();
      const auto is_negative = [](const Dim& size) { return surely_less(size, 0); };
      if (shapes_differ(call[0].shape(), shape) || std::ranges::any_of(shape, is_negative))
        fail(ErrorKind::value, "expected shape ", shape, ", got ", call[0].shape());
      return {{call[0].dtype(), shape}};
    },
    .decompose = [](const Call& call) -> Values { return {call[0]}; },
    .gradient = [](const Backward& b) -> Values {
      return {with_shape(b.cotangent(), b[0].shape())};
    },
    .is_public = true,
});

}  // namespace

Value expecting(const Value& x, const Dims& shape) {
  return x.shape() == shape ? x : expect_shape({x}, {{"shape", shape}});
}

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
