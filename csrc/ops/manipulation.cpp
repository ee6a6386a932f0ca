#include "ops/manipulation.h"

#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"

namespace alnico::ops {

using enum Attr::Kind;

namespace {

// A copy in which each axis is `counts[axis]` times as long: by repeating each slice, or the whole.
Value replicate(const Value& x, const Dims& counts, bool each_slice) {
  Dims narrow, wide, result;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim &size = x.size(axis), &count = counts[axis];
    if (surely_less(count, 0)) fail(ErrorKind::value, "counts must not be negative, got ", count);
    narrow.append(each_slice ? Dims{size, 1} : Dims{1, size});
    wide.append(each_slice ? Dims{size, count} : Dims{count, size});
    result.push_back(size * count);
  }
  const Value repeated = broadcast_to({with_shape(x, narrow)}, {{"shape", wide}});
  return with_shape(copy({repeated}), result);
}

Value roll_axis(const Value& x, int axis, const Dim& shift) {
  // A caller may have saturated a larger one, whose remainder is then lost.
  if (shift == INT64_MAX || shift == INT64_MIN) fail(ErrorKind::overflow, "the shift is too large");
  const Dim cut = x.size(axis) - shift % alnico::max(x.size(axis), 1);
  const Value rolled =
      concat({between(x, axis, cut, {}), between(x, axis, {}, cut)}, {{"axis", axis}});
  return with_shape(rolled, x.shape());  // Unknown sizes keep their simple form.
}

Values decompose_roll(const Call& call) {
  Value x = call[0];
  Dims shifts = call.attr("shifts").dims();
  if (call.attr("axes").is_none()) {
    Dim total;
    for (const Dim& shift : shifts) total = total + shift;
    return {with_shape(roll_axis(flatten(x), 0, total), x.shape())};
  }
  Shape axes = call.attr("axes").integers();
  if (shifts.size() == 1) shifts.resize(axes.size(), Dim(shifts[0]));
  if (axes.size() == 1) axes.resize(shifts.size(), int64_t{axes[0]});
  if (shifts.size() != axes.size()) {
    fail(ErrorKind::value, "expected a shift for each of the axes ", axes, ", got ", shifts);
  }
  for (int i = 0; i < axes.size(); ++i)
    x = roll_axis(x, normalize_axis(axes[i], x.rank()), shifts[i]);
  return {axes.empty() ? copy({x}) : x};
}

Values decompose_repeat(const Call& call) {
  const bool flattens = call.attr("axis").is_none();
  const Value x = flattens ? flatten(call[0]) : call[0], &counts = call[1];
  const int axis = flattens ? 0 : normalize_axis(call.attr("axis").integer(), x.rank());
  require_kind("counts", counts.dtype(), kInteger);
  require_rank("counts", counts, 0, 1);
  if (!counts.is_literal()) {
    const Value each = broadcast_to({counts}, {{"shape", x.size(axis)}});
    return {take({x, repeat_positions({each})}, {{"axis", axis}})};
  }
  Dims factors(x.rank(), 1);
  factors[axis] = counts.tensor() ? *cast(counts, DType::int64).tensor().data<int64_t>()
                                  : counts.unknown_size();
  return {replicate(x, factors, true)};
}

Values decompose_diff(const Call& call) {
  Value x = call[0];
  const int axis = normalize_axis(call.attr("axis").integer(), x.rank());
  const int64_t order = call.attr("n").integer();
  if (order < 0) fail(ErrorKind::value, "n must not be negative, got ", order);
  if (order == 0) return {copy({x})};
  const Op& difference = x.dtype() == DType::bool_ ? not_equal : subtract;
  for (int64_t i = 0; i < order && (i == 0 || x.size(axis) != 0); ++i) {
    x = difference({between(x, axis, 1, {}), between(x, axis, {}, -1)});
  }
  return {x};
}

}  // namespace

Shape normalize_axes(const Attr& axes, int rank) {
  return Call{nullptr, {}, {{"axes", axes}}}.axes(rank);
}

const Op flip({
    .name = "flip",
    .inputs = {1},
    .attributes = {{"axes", integers, Attr()}},
    .decompose = [](const Call& call) -> Values {
      Value x = call[0];
      for (int64_t axis : normalize_axes(call.attr("axes"), x.rank())) {
        x = slice({x}, {{"axis", axis}, {"step", -1}});
      }
      return {x};
    },
    .is_public = true,
});

const Op moveaxis({
    .name = "moveaxis",
    .inputs = {1},
    .attributes = {{"source", integers}, {"destination", integers}},
    .decompose = [](const Call& call) -> Values {
      const int rank = call[0].rank();
      const Shape from = normalize_axes(call.attr("source"), rank),
                  to = normalize_axes(call.attr("destination"), rank);
      if (from.size() != to.size()) fail(ErrorKind::value, "cannot move axes ", from, " to ", to);
      Shape order(rank, -1);
      for (int i = 0; i < from.size(); ++i) order[to[i]] = from[i];
      for (int axis = 0; axis < rank; ++axis) {
        if (!from.contains(axis)) *std::ranges::find(order, -1) = axis;
      }
      return {permute_dims({call[0]}, {{"axes", order}})};
    },
    .is_public = true,
});

const Op swapaxes({
    .name = "swapaxes",
    .inputs = {1},
    .attributes = {{"first", integer}, {"second", integer}},
    .decompose = [](const Call& call) -> Values {
      Shape order = axis_range(0, call[0].rank());
      std::swap(order[normalize_axis(call.attr("first").integer(), order.size())],
                order[normalize_axis(call.attr("second").integer(), order.size())]);
      return {permute_dims({call[0]}, {{"axes", order}})};
    },
    .is_public = true,
});

const Op unstack({
    .name = "unstack",
    .inputs = {1},
    .attributes = {{"axis", integer, 0}},
    .decompose = [](const Call& call) -> Values {
      const Attr& axis = call.attr("axis");
      const int64_t count = call[0].size(axis.integer()).value();
      if (count > Op::kAnyCount) fail(ErrorKind::value, count, " results are too many");
      Values slices;
      for (int64_t i = 0; i < count; ++i)
        slices.push_back(pick({call[0]}, {{"axis", axis}, {"index", i}}));
      return slices;
    },
    .is_public = true,
});

const Op stack({
    .name = "stack",
    .inputs = {1, Op::kAnyCount},
    .attributes = {{"axis", integer, 0}},
    .decompose = [](const Call& call) -> Values {
      const DType type = call.common_dtype();
      // Parts of one known shape are joined as they are, and the axis is then split.
      const auto is_like_first = [&](const Value& x) { return x.shape() == call[0].shape(); };
      const int axis = normalize_axis(call.attr("axis").integer(), call[0].rank() + 1);
      if (axis < call[0].rank() && std::ranges::all_of(call.inputs, is_like_first)) {
        Dims shape = call[0].shape();
        shape.insert(axis, call.inputs.size());
        return {with_shape(concat(call.inputs, {{"axis", axis}}), shape)};
      }
      Values slices;
      for (const Value& x : call.inputs) {
        if (shapes_differ(x.shape(), call[0].shape())) {
          fail(ErrorKind::value, "expected one shape, got ", call[0].shape(), " and ", x.shape());
        }
        slices.push_back(expand_dims({cast(x, type)}, {{"axes", call.attr("axis")}}));
      }
      return {concat(slices, call.attrs)};
    },
    .is_public = true,
});

const Op roll({
    .name = "roll",
    .inputs = {1},
    .attributes = {{"shifts", integers}, {"axes", integers, Attr()}},
    .decompose = decompose_roll,
    .is_public = true,
});

const Op tile({
    .name = "tile",
    .inputs = {1},
    .attributes = {{"repetitions", integers}},
    .decompose = [](const Call& call) -> Values {
      Dims shape = call[0].shape(), counts = call.attr("repetitions").dims();
      while (shape.size() < counts.size()) shape.insert(0, 1);
      while (counts.size() < shape.size()) counts.insert(0, 1);
      return {replicate(with_shape(call[0], shape), counts, false)};
    },
    .is_public = true,
});

const Op repeat({
    .name = "repeat",
    .inputs = {2},
    .attributes = {{"axis", integer, Attr()}},
    .decompose = decompose_repeat,
    .is_public = true,
});

const Op diff({
    .name = "diff",
    .inputs = {1},
    .attributes = {{"axis", integer, -1}, {"n", integer, 1}},
    .decompose = decompose_diff,
    .is_public = true,
});

}  // namespace alnico::ops
