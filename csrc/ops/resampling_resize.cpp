// Giving axes new sizes.
#include "ops/arithmetic.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/interpolation.h"
#include "ops/manipulation.h"
#include "ops/options.h"
#include "ops/padding.h"
#include "ops/reduction.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

constexpr EnumValue kAlignments[] = {{"origin", Alignment::origin},
                                     {"edges", Alignment::edges},
                                     {"corners", Alignment::corners},
                                     {"middle", Alignment::middle},
                                     {"edges_if_several", Alignment::edges_if_several}};

Shape resized_axes(Call& call) {
  const int count = call.attr("sizes").dims().size();
  if (!call.attr("layout").is_none()) {
    if (!call.attr("axes").is_none() || count < 1 || count > 4)
      fail(ErrorKind::value, "a 'layout' takes 1 to 4 sizes and no 'axes'");
    const Shape order = data_layout(call.attrs, count).axes();
    require_rank("an input", call[0], order.size(), order.size());
    Shape axes(count);
    for (int axis = 0; axis < order.size(); ++axis) {
      if (order[axis] >= 2) axes[order[axis] - 2] = axis;
    }
    call.attrs.set("axes", axes);
    call.attrs.set("layout", Attr());
  } else if (call.attr("axes").is_none()) {
    require_rank("an input", call[0], count);
    call.attrs.set("axes", axis_range(-count, 0));
  }
  return call.axes(call[0].rank());
}

Types infer_resize(Call& call) {
  call.inputs[0] = cast(call[0], Interpolation(call.attrs).dtype(call[0].dtype()));
  Type result = call[0].type();
  const Shape axes = resized_axes(call);
  const Dims sizes = per_axis(call.attrs, "sizes", axes.size(), 0);
  call.attrs.set("sizes", sizes);
  for (int i = 0; i < axes.size(); ++i) {
    if (result.shape[axes[i]] == 0 && surely_less(0, sizes[i]))
      fail(ErrorKind::value, "cannot enlarge the empty axis ", axes[i], " of ", call[0].shape());
    result.shape[axes[i]] = sizes[i];
  }
  for (int i = 1; i < call.inputs.size(); ++i) {
    require_kind("scales and offsets", call[i].dtype(), kReal);
    require_shape("scales and offsets", call[i], {axes.size()});
    call.inputs[i] = at_least_float32(call[i]);
  }
  return {result};
}

// Reads one axis of x at these positions, beyond whose ends the edge pixels continue.
Value read_at(const Value& x, int axis, const Value& source, const Attrs& attrs) {
  const Dim& size = x.size(axis);
  Taps taps = Interpolation(attrs).taps(source);
  if (taps.size() > 1 && attrs["exclude_outside"].flag()) {
    Value total = 0;
    for (auto& [position, weight] : taps) {
      weight = where({is_inside(position, size), weight, 0});
      total = total + weight;
    }
    for (Tap& tap : taps) tap.weight = divide_no_nan({tap.weight, total});
  }
  for (Tap& tap : taps) tap.position = fold_positions(tap.position, size, Boundary::edge);
  return sample(x, axis, taps);
}

// Resamples along the axis that is entry `index` of the attributes.
Value resize_axis(const Call& call, const Value& x, int index) {
  const int axis = call.attr("axes").integers()[index];
  const Dim &old_size = x.size(axis), &new_size = call.attr("sizes").dims()[index];
  const Value scale = call.inputs.size() > 1 ? at_index(call[1], 0, index) : Value();
  if (!scale && old_size == new_size) return x;
  Value i = cast(counting(new_size), scale ? scale.dtype() : DType::float64);
  if (call.inputs.size() > 2) i = i - at_index(call[2], 0, index);
  const Value source =
      source_positions(i, old_size, new_size, call.attr("alignment").as<Alignment>(), scale);
  return read_at(x, axis, scale ? Interpolation(call.attrs).with_exact_ties(source) : source,
                 call.attrs);
}

// How often each pixel is repeated along each axis, if that is all that a resize does.
std::optional<Shape> repeat_factors(const Call& call) {
  const auto alignment = call.attr("alignment").as<Alignment>();
  const auto rounding = call.attr("rounding").as<Rounding>();
  const bool rounds_to_nearest = rounding != Rounding::floor && rounding != Rounding::ceil;
  const bool reads_own_pixel = (alignment == Alignment::origin && rounding == Rounding::floor) ||
                               (alignment == Alignment::edges && rounds_to_nearest);
  if (call.inputs.size() > 1 || call.attr("mode").as<ResampleMode>() != ResampleMode::nearest ||
      !reads_own_pixel || 2 * call[0].rank() > kMaxRank)
    return {};
  const Shape axes = call.attr("axes").integers();
  Shape factors(call[0].rank(), 1);
  for (int i = 0; i < axes.size(); ++i) {
    const Dim &from = call[0].size(axes[i]), &to = call.attr("sizes").dims()[i];
    if (!from.known() || !to.known() || to == 0 || to.value() % from.value() != 0) return {};
    factors[axes[i]] = to.value() / from.value();
  }
  return factors;
}

// Lookups along inner axes are the slow ones, so they come while the image is small.
Values decompose_resize(const Call& call) {
  if (const auto factors = repeat_factors(call))
    return {upsample({call[0]}, {{"factors", *factors}})};
  const Shape axes = call.attr("axes").integers();
  Shape order = axis_range(0, axes.size());
  std::ranges::sort(order, {}, [&](int64_t i) {
    const bool shrinks = surely_less(call.attr("sizes").dims()[i], call[0].size(axes[i]));
    return shrinks ? axes[i] - 2 * call[0].rank() : -axes[i];
  });
  Value x = call[0];
  for (int64_t index : order) x = resize_axis(call, x, index);
  return {x.shape() == call[0].shape() ? copy({x}) : x};
}

Types infer_upsample(Call& call) {
  Type result = call[0].type();
  require_rank("an input", call[0], 0, kMaxRank / 2);
  const Dims factors = per_axis(call.attrs, "factors", result.rank(), 1);
  call.attrs.set("factors", factors);
  for (int axis = 0; axis < result.rank(); ++axis)
    result.shape[axis] = result.shape[axis] * factors[axis];
  return {result};
}

Values decompose_upsample(const Call& call) {
  Value x = call[0];
  for (int axis = x.rank(); axis-- > 0;) {
    const Dim& factor = call.attr("factors").dims()[axis];
    if (factor != 1)
      x = sample(x, axis, {{floor_divide({counting(x.size(axis) * factor), factor}), {}}});
  }
  return {x.shape() == call[0].shape() ? copy({x}) : x};
}

// A sum over each pixel's copies, where the gradient of a lookup would be a scatter.
Values differentiate_upsample(const Backward& b) {
  Dims with_copies;
  Shape copies;
  for (int axis = 0; axis < b[0].rank(); ++axis) {
    with_copies.append({b[0].size(axis), b.attr("factors").dims()[axis]});
    copies.push_back(2 * axis + 1);
  }
  return {sum({with_shape(b.cotangent(), with_copies)}, {{"axes", copies}})};
}

Values decompose_antialiased_resize(const Call& call) {
  if (call.attr("mode").as<ResampleMode>() == ResampleMode::nearest)
    fail(ErrorKind::value, "expected the mode 'linear' or 'cubic'");
  const Interpolation interpolation(call.attrs);
  const Value x = cast(call[0], interpolation.dtype(call[0].dtype()));
  const Value scale = cast(expecting(call[1], {}), DType::float32);
  const int axis = normalize_axes(Dims{call.attr("axis").dim()}, x.rank())[0];
  const Dim &old_size = x.size(axis), &size = call.attr("size").dim(),
            &reach = call.attr("reach").dim();
  const Value source = source_positions(cast(counting(size), DType::float32), old_size, size,
                                        call.attr("alignment").as<Alignment>(), scale);
  const Value positions = floor({source}) + along(counting(reach * 2) + (1 - reach), 0, 2);
  Value weights = interpolation.weight_at(abs({positions - source}) * minimum({scale, 1}));
  if (call.attr("exclude_outside").flag())
    weights = where({is_inside(positions, old_size), weights, 0});
  weights = divide_no_nan({weights, sum({weights}, {{"axes", 0}})});
  return {
      blend({x, fold_positions(cast(positions, DType::int64), old_size, Boundary::edge), weights},
            {{"axis", axis}})};
}

Values decompose_resize_region(const Call& call) {
  const Value x = cast(call[0], Interpolation(call.attrs).dtype(call[0].dtype()));
  const int axis = normalize_axes(Dims{call.attr("axis").dim()}, x.rank())[0];
  const Dim last = x.size(axis) - 1, &size = call.attr("size").dim();
  const Value ends = at_least_float32(expecting(call[1], {2})) * last;
  const Value start = at_index(ends, 0, 0), length = at_index(ends, 0, 1) - start;
  const Value steps = cast(counting(size), ends.dtype());
  const Dim is_single = 1 - alnico::min(size - 1, 1);  // One pixel alone reads the middle.
  const Value share = (steps + cast(is_single, ends.dtype()) * 0.5) / alnico::max(size - 1, 1);
  const Value source = start + share * length;
  const Value is_outside = bitwise_or({less({source, 0}), less({last, source})});
  return {read_at(x, axis, source, call.attrs), along(is_outside, axis, x.rank())};
}

}  // namespace

const Op resize({
    .name = "resize",
    .inputs = {1, 3},
    .attributes = Interpolation::with_attributes({{"sizes", integers},
                                                  {"axes", integers, Attr()},
                                                  {"layout", text, Attr()},
                                                  enum_attribute("alignment", kAlignments,
                                                                 Alignment::edges),
                                                  {"exclude_outside", flag, false}}),
    .infer = infer_resize,
    .decompose = decompose_resize,
    .is_public = true,
});

const Op upsample({
    .name = "upsample",
    .inputs = {1},
    .attributes = {{"factors", integers}},
    .infer = infer_upsample,
    .decompose = decompose_upsample,
    .gradient = differentiate_upsample,
    .selects = true,
    .is_public = true,
});

const Op antialiased_resize({
    .name = "antialiased_resize",
    .inputs = {2},
    .attributes = Interpolation::with_attributes({{"axis", integer},
                                                  {"size", integer},
                                                  {"reach", integer},
                                                  enum_attribute("alignment", kAlignments,
                                                                 Alignment::edges),
                                                  {"exclude_outside", flag, false}}),
    .decompose = decompose_antialiased_resize,
    .is_public = true,
});

const Op resize_region({
    .name = "resize_region",
    .inputs = {2},
    .attributes = Interpolation::with_attributes(
        {{"axis", integer}, {"size", integer}, {"exclude_outside", flag, false}}),
    .decompose = decompose_resize_region,
    .is_public = true,
});

}  // namespace alnico::ops
