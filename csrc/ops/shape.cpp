#include "ops/shape.h"

#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/indexing.h"
#include "ops/manipulation.h"

namespace alnico::ops {

using enum Attr::Kind;

namespace {

// No axis is this long, so larger bounds and steps, such as ONNX's INT64_MAX, all mean the same.
constexpr int64_t kEndless = int64_t{1} << 61;

Dim clamp_bound(const Dim& bound, const Dim& size, const Dim& lowest, const Dim& highest) {
  if (surely_less(kEndless, bound)) return highest;
  if (bound.known() && bound.value() < -kEndless) return lowest;
  const Dim is_negative = min(max(0 - bound, 0), 1);
  return min(max(bound + is_negative * size, lowest), highest);
}

Values pass_on(const Backward& b) { return b.cotangents; }

Value spread(const Value& part, const Dims& shape, int axis, const Dim& start, int64_t step) {
  Dims starts(shape.size()), steps(shape.size(), 1);
  starts[axis] = start;
  steps[axis] = step;
  return interleave({part}, {{"shape", shape}, {"starts", starts}, {"steps", steps}});
}

Values differentiate_slice(const Backward& b) {
  const int axis = b.attr("axis").integer();
  const SliceRange range = resolve_slice(b[0].size(axis), b.attrs);
  return {spread(b.cotangent(), b[0].shape(), axis, range.start, range.step)};
}

Values differentiate_pick(const Backward& b) {
  const int axis = b.attr("axis").integer();
  const Dim& size = b[0].size(axis);
  return {spread(expand_dims({b.cotangent()}, {{"axes", axis}}), b[0].shape(), axis,
                 clamp_bound(b.attr("index").dim(), size, 0, size), 1)};
}

Values differentiate_unfold(const Backward& b) {
  const int axis = b.attr("axis").integer();
  const Value g = moveaxis({b.cotangent()}, {{"source", -1}, {"destination", axis + 1}});
  const Value origins =
      flatten(unfold({iota({}, {{"count", b[0].size(axis)}})},
                     {{"axis", 0}, {"size", b.attr("size")}, {"step", b.attr("step")}}));
  Dims shape = b[0].shape();
  shape[axis] = origins.size(0);
  return {index_reduce({zeros_like(b[0]), origins, reshape({g}, {{"shape", shape}})},
                       {{"axis", axis}, {"reduce", Reduce::sum}})};
}

}  // namespace

SliceRange resolve_slice(const Dim& size, const Attrs& attrs) {
  const int64_t step = std::clamp(attrs["step"].integer(), -kEndless, kEndless);
  if (step == 0) fail(ErrorKind::value, "the step must not be zero");
  const Dim lowest = step > 0 ? 0 : -1, highest = size + lowest;
  const auto bound = [&](const Attr& given, const Dim& fallback) {
    return given.is_none() ? fallback : clamp_bound(given.dim(), size, lowest, highest);
  };
  const Dim start = bound(attrs["start"], step > 0 ? lowest : highest);
  const Dim stop = bound(attrs["stop"], step > 0 ? highest : lowest);
  return {start, ceil_div(max(step > 0 ? stop - start : start - stop, 0), std::abs(step)), step};
}

const Op reshape({
    .name = "reshape",
    .inputs = {1},
    .attributes = {{"shape", integers}},
    .infer = [](Call& call) -> Types {
      const Dims& wanted = call.attr("shape").dims();
      const Dim count = product(call[0].shape());
      Dims shape = wanted;
      Dim* free = std::ranges::find(shape, Dim(-1));
      if (free != shape.end()) {
        *free = 1;
        const Dim others = product(shape);
        *free = others == 0 ? -1 : floor_div(count, others);
      }
      if (shape.contains(-1) || surely_differ(product(shape), count)) {
        fail(ErrorKind::value, "cannot reshape ", call[0].shape(), " to ", wanted);
      }
      call.attrs.set("shape", shape);
      return {{call[0].dtype(), shape}};
    },
    .view = [](const Layout& x, const Attrs&, const Shape& shape) { return x.reshaped(shape); },
    .gradient = [](const Backward& b) -> Values {
      return {reshape({b.cotangent()}, {{"shape", b[0].shape()}})};
    },
    .is_public = true,
});

const Op permute_dims({
    .name = "permute_dims",
    .inputs = {1},
    .attributes = {{"axes", integers}},
    .infer = [](Call& call) -> Types {
      const Shape axes = call.axes(call[0].rank());
      if (axes.size() != call[0].rank()) {
        fail(ErrorKind::value, "expected ", call[0].rank(), " axes for shape ", call[0].shape(),
             ", got ", axes);
      }
      return {{call[0].dtype(), select(call[0].shape(), axes)}};
    },
    .view = [](const Layout& x, const Attrs& attrs, const Shape&) -> std::optional<Layout> {
      return x.permuted(attrs["axes"].integers());
    },
    .gradient = [](const Backward& b) -> Values {
      return {permute_dims({b.cotangent()}, {{"axes", inverse_order(b.attr("axes").integers())}})};
    },
    .is_public = true,
});

const Op broadcast_to({
    .name = "broadcast_to",
    .inputs = {1},
    .attributes = {{"shape", integers}},
    .infer = [](Call& call) -> Types {
      const Dims &from = call[0].shape(), &to = call.attr("shape").dims();
      bool fits = from.size() <= to.size();
      for (int i = 1; fits && i <= from.size(); ++i) {
        const Dim& size = from[from.size() - i];
        fits = !surely_differ(size, 1) || !surely_differ(size, to[to.size() - i]);
      }
      if (!fits) fail(ErrorKind::value, "cannot broadcast shape ", from, " to ", to);
      return {{call[0].dtype(), to}};
    },
    .view = [](const Layout& x, const Attrs&, const Shape& shape) -> std::optional<Layout> {
      return x.broadcast_to(shape);
    },
    .gradient = pass_on,
    .is_public = true,
});

const Op slice({
    .name = "slice",
    .inputs = {1},
    .attributes = {{"axis", integer},
                   {"start", integer, Attr()},
                   {"stop", integer, Attr()},
                   {"step", integer, 1}},
    .infer = [](Call& call) -> Types {
      Type result = call[0].type();
      Dim& size = result.shape[call.axis(result.rank())];
      size = resolve_slice(size, call.attrs).length;
      return {result};
    },
    .view = [](const Layout& x, const Attrs& attrs, const Shape&) -> std::optional<Layout> {
      const int axis = attrs["axis"].integer();
      const SliceRange range = resolve_slice(x.shape[axis], attrs);
      return x.sliced(axis, range.start.value(), range.length.value(), range.step);
    },
    .gradient = differentiate_slice,
    .is_public = true,
});

const Op pick({
    .name = "pick",
    .inputs = {1},
    .attributes = {{"axis", integer}, {"index", integer}},
    .infer = [](Call& call) -> Types {
      Type result = call[0].type();
      const int axis = call.axis(result.rank());
      const Dim &index = call.attr("index").dim(), &size = result.shape[axis];
      const bool is_endless = surely_less(kEndless, index) || surely_less(index, -kEndless);
      if (is_endless || surely_less(size - 1, index) || surely_less(index, 0 - size)) {
        fail(ErrorKind::index, "index ", index, " is out of range for an axis of size ", size);
      }
      result.shape.erase(axis);
      return {result};
    },
    .view = [](const Layout& x, const Attrs& attrs, const Shape&) -> std::optional<Layout> {
      const int axis = attrs["axis"].integer();
      const int64_t index = attrs["index"].integer();
      Layout result = x.sliced(axis, index < 0 ? index + x.shape[axis] : index, 1);
      result.shape.erase(axis);
      result.strides.erase(axis);
      return result;
    },
    .gradient = differentiate_pick,
    .is_public = true,
});

const Op unfold({
    .name = "unfold",
    .inputs = {1},
    .attributes = {{"axis", integer}, {"size", integer}, {"step", integer, 1}},
    .infer = [](Call& call) -> Types {
      Type result = call[0].type();
      const int axis = call.axis(result.rank());
      const Dim &size = call.attr("size").dim(), &step = call.attr("step").dim();
      if (surely_less(size, 1) || surely_less(step, 1)) {
        fail(ErrorKind::value, "size and step must be at least 1, got ", size, " and ", step);
      }
      result.shape[axis] = max(floor_div(result.shape[axis] - size, step) + 1, 0);
      result.shape.push_back(size);
      return {result};
    },
    .view = [](const Layout& x, const Attrs& attrs, const Shape& shape) -> std::optional<Layout> {
      const int axis = attrs["axis"].integer();
      Layout windows = x.sliced(axis, 0, shape[axis], attrs["step"].integer());
      windows.shape = shape;
      windows.strides.push_back(x.strides[axis]);
      return windows;
    },
    .gradient = differentiate_unfold,
    .is_public = true,
});

const Op expand_dims({
    .name = "expand_dims",
    .inputs = {1},
    .attributes = {{"axes", integers}},
    .decompose = [](const Call& call) -> Values {
      Dims shape = call[0].shape();
      Shape axes = Call(call).axes(shape.size() + call.attr("axes").dims().size());
      std::ranges::sort(axes);
      for (int64_t axis : axes) shape.insert(axis, 1);
      return {reshape({call[0]}, {{"shape", shape}})};
    },
    .is_public = true,
});

const Op squeeze({
    .name = "squeeze",
    .inputs = {1},
    .attributes = {{"axes", integers}},
    .decompose = [](const Call& call) -> Values {
      Dims shape = call[0].shape();
      Shape axes = Call(call).axes(shape.size());
      std::ranges::sort(axes, std::greater());
      for (int64_t axis : axes) {
        if (surely_differ(shape[axis], 1)) {
          fail(ErrorKind::value, "axis ", axis, " of shape ", call[0].shape(),
               " does not have size 1");
        }
        shape.erase(axis);
      }
      return {reshape({call[0]}, {{"shape", shape}})};
    },
    .is_public = true,
});

const Op matrix_transpose({
    .name = "matrix_transpose",
    .inputs = {1},
    .decompose = [](const Call& call) -> Values {
      require_rank("a tensor", call[0], 2);
      Shape axes = axis_range(0, call[0].rank());
      std::swap(axes[axes.size() - 2], axes.back());
      return {permute_dims({call[0]}, {{"axes", axes}})};
    },
    .is_public = true,
});

const Op copy({
    .name = "copy",
    .inputs = {1},
    .infer = [](Call& call) -> Types { return {call[0].type()}; },
    .gradient = pass_on,
    .is_public = true,
});

}  // namespace alnico::ops
