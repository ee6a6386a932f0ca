// The operations of shape.h that put parts together.
#include "ops/arrange.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/indexing.h"
#include "ops/shape.h"

namespace alnico::ops {

using enum Attr::Kind;

namespace {

// The part of x that has the shape of `model`, at every `steps` from `starts`.
Value part_of(Value x, const Value& model, const Dims& starts, const Dims& steps) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (starts[axis] != 0 || steps[axis] != 1)
      x = slice({x}, {{"axis", axis}, {"start", starts[axis]}, {"step", steps[axis]}});
    if (x.size(axis) != model.size(axis))
      x = slice({x}, {{"axis", axis}, {"stop", model.size(axis)}});
  }
  return x;
}

Dims start_of(const Call& call, int part) {
  return call.attr("starts").dims().slice(part * call[0].rank(), (part + 1) * call[0].rank());
}

Types infer_interleave(Call& call) {
  const Type result{call.promote(), call.attr("shape").dims()};
  const Dims& steps = call.attr("steps").dims();
  bool fits = steps.size() == result.rank() && !steps.contains(0) &&
              call.attr("starts").dims().size() == call.inputs.size() * result.rank();
  for (int i = 0; fits && i < call.inputs.size(); ++i) {
    fits = call[i].rank() == result.rank();
    for (int axis = 0; fits && axis < result.rank(); ++axis) {
      if (call[i].shape().contains(0)) break;
      const Dim first = start_of(call, i)[axis],
                last = first + (call[i].size(axis) - 1) * steps[axis];
      fits = !surely_less(alnico::min(first, last), 0) &&
             !surely_less(result.shape[axis] - 1, alnico::max(first, last));
    }
  }
  if (!fits) fail(ErrorKind::value, "the parts do not fit shape ", result.shape);
  return {result};
}

// Scatters along one axis after another.
Value written(const Value& whole, const Value& part, const Dims& starts, const Dims& steps,
              int axis = 0) {
  if (axis == whole.rank()) return part;
  if (starts[axis] == 0 && steps[axis] == 1 && part.size(axis) == whole.size(axis))
    return written(whole, part, starts, steps, axis + 1);
  const Dim end = starts[axis] + part.size(axis) * steps[axis];
  const Attrs range = {{"axis", axis},
                       {"start", starts[axis]},
                       {"stop", surely_less(end, 0) ? Attr() : end},
                       {"step", steps[axis]}};
  return slice_scatter({whole, written(slice({whole}, range), part, starts, steps, axis + 1)},
                       range);
}

}  // namespace

const Op concat({
    .name = "concat",
    .inputs = {1, Op::kAnyCount},
    .attributes = {{"axis", integer, 0}},
    .infer = [](Call& call) -> Types {
      Type result{call.promote(), call[0].shape()};
      const int axis = call.axis(result.rank());
      for (int i = 1; i < call.inputs.size(); ++i) {
        const Dims& shape = call[i].shape();
        bool fits = shape.size() == result.rank();
        for (int k = 0; fits && k < shape.size(); ++k) {
          fits = k == axis || !surely_differ(shape[k], result.shape[k]);
          if (k != axis && shape[k].known()) result.shape[k] = shape[k];
        }
        if (!fits) {
          fail(ErrorKind::value, "shapes ", call[0].shape(), " and ", shape,
               " differ outside axis ", axis);
        }
        result.shape[axis] = result.shape[axis] + shape[axis];
      }
      return {result};
    },
    .gradient = [](const Backward& b) -> Values {
      Values parts;
      Dim start = 0;
      for (const Value& input : b.inputs) {
        const Dim stop = start + input.size(b.attr("axis").integer());
        const Value part =
            slice({b.cotangent()}, {{"axis", b.attr("axis")}, {"start", start}, {"stop", stop}});
        parts.push_back(part.shape() == input.shape() ? part : with_shape(part, input.shape()));
        start = stop;
      }
      return parts;
    },
    .is_public = true,
});

const Op pad({
    .name = "pad",
    .inputs = {2},
    .attributes = {{"before", integers}, {"after", integers}},
    .infer = [](Call& call) -> Types {
      Type result = call[0].type();
      const Dims &before = call.attr("before").dims(), &after = call.attr("after").dims();
      require_rank("a value", call[1], 0, 0);
      call.inputs[1] = cast(call[1], result.dtype);
      if (before.size() != result.rank() || after.size() != result.rank()) {
        fail(ErrorKind::value, "expected ", result.rank(), " counts a side, got ", before, " and ",
             after);
      }
      for (int axis = 0; axis < result.rank(); ++axis) {
        if (surely_less(before[axis], 0) || surely_less(after[axis], 0)) {
          fail(ErrorKind::value, "counts must not be negative, got ", before, " and ", after);
        }
        result.shape[axis] = before[axis] + result.shape[axis] + after[axis];
      }
      return {result};
    },
    .decompose = [](const Call& call) -> Values {
      const Dims &before = call.attr("before").dims(), &after = call.attr("after").dims();
      Value x = call[0];
      bool padded = false;
      for (int axis = 0; axis < x.rank(); ++axis) {
        if (before[axis] == 0 && after[axis] == 0) continue;
        const auto border = [&](const Dim& count) {
          Dims shape = x.shape();
          shape[axis] = count;
          return broadcast_to({call[1]}, {{"shape", shape}});
        };
        x = concat({border(before[axis]), x, border(after[axis])}, {{"axis", axis}});
        padded = true;
      }
      return {padded ? x : copy({x})};
    },
    .gradient = [](const Backward& b) -> Values {
      const Value inner =
          part_of(b.cotangent(), b[0], b.attr("before").dims(), Dims(b[0].rank(), 1));
      return {inner, pad({zeros_like(b[0]), 1}, b.attrs) * b.cotangent()};
    },
    .is_public = true,
});

const Op interleave({
    .name = "interleave",
    .inputs = {1, Op::kAnyCount},
    .attributes = {{"shape", integers}, {"starts", integers}, {"steps", integers}},
    .infer = infer_interleave,
    .decompose = [](const Call& call) -> Values {
      Value whole = copy({zeros({call[0].dtype(), call.attr("shape").dims()})});
      for (int i = 0; i < call.inputs.size(); ++i) {
        if (product(call[i].shape()) != 0)
          whole = written(whole, call[i], start_of(call, i), call.attr("steps").dims());
      }
      return {whole};
    },
    .gradient =
        [](const Backward& b) {
          Values parts;
          for (int i = 0; i < b.inputs.size(); ++i)
            parts.push_back(part_of(b.cotangent(), b[i], start_of(b, i), b.attr("steps").dims()));
          return parts;
        },
    .is_public = true,
});

}  // namespace alnico::ops
