#include "ops/gradient.h"

#include "ir/builtin.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/reduction.h"

namespace alnico::ops {
namespace {

Value sum_repeats(const Value& x, const Dims& shape) {
  const int extra = x.rank() - shape.size();
  Shape axes = axis_range(0, extra);
  for (int axis = extra; axis < x.rank(); ++axis) {
    if (shape[axis - extra] != x.size(axis)) axes.push_back(axis);
  }
  return with_shape(axes.empty() ? x : sum({x}, {{"axes", axes}}), shape);
}

}  // namespace

const Op stop_gradient({
    .name = "stop_gradient",
    .inputs = {1},
    .infer = [](Call& call) -> Types { return {call[0].type()}; },
    .view = [](const Layout& x, const Attrs&, const Shape&) { return std::optional(x); },
    .is_public = true,
});

const Op sum_to({
    .name = "sum_to",
    .inputs = {1},
    .attributes = {{"shape", Attr::Kind::integers}},
    .infer = [](Call& call) -> Types {
      const Dims& shape = call.attr("shape").dims();
      if (shapes_differ(broadcast_shapes(shape, call[0].shape()), call[0].shape()))
        fail(ErrorKind::value, "shape ", shape, " does not broadcast to ", call[0].shape());
      return {{call.promote(kNumeric), shape}};
    },
    .decompose = [](const Call& call) -> Values {
      return {sum_repeats(call[0], call.attr("shape").dims())};
    },
    .gradient = [](const Backward& b) -> Values {
      return {spread_to(b.cotangent(), b[0].shape())};
    },
    .is_public = true,
});

Value sum_to_shape(const Value& x, const Dims& shape) {
  if (x.shape() == shape) return x;
  // Whether an unknown size was repeated is told only once it is known.
  for (int i = 1; i <= shape.size(); ++i) {
    const Dim& size = shape[shape.size() - i];
    if (size != 1 && size != x.size(-i)) return sum_to({x}, {{"shape", shape}});
  }
  return sum_repeats(x, shape);
}

Value zeros(const Type& type) {
  return spread_to(constant({}, {{"value", cast(0, type.dtype).tensor()}}), type.shape);
}

Value conjugate(const Value& x) { return is_kind(x.dtype(), kComplex) ? conj({x}) : x; }

}  // namespace alnico::ops
