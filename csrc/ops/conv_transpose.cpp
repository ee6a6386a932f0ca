// The two adjoints of a convolution: with respect to its input, and to its weight.
#include <numeric>

#include "ops/arrange.h"
#include "ops/convolution.h"
#include "ops/gradient.h"
#include "ops/indexing.h"
#include "ops/linalg.h"
#include "ops/manipulation.h"
#include "ops/reduction.h"
#include "ops/window.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

Types infer_conv_transpose(Call& call) {
  const DType dtype = call.promote(kNumeric);
  const Value &x = call[0], &weight = call[1];
  require_rank("an input", x, 3, 5);
  const int64_t groups = call.attr("groups").integer();
  if (weight.rank() != x.rank() || groups < 1 || surely_differ(weight.size(0), x.size(1)) ||
      surely_differ(weight.size(0) % groups, 0)) {
    fail(ErrorKind::value, "a weight of shape ", weight.shape(), " with groups=", groups,
         " does not fit an input of shape ", x.shape());
  }
  const Dims strides = per_axis(call, "strides", 1), dilations = per_axis(call, "dilations", 1);
  const Dims pads = per_axis(call, "pads", 0, 2), extra = per_axis(call, "output_padding", 0);
  Dims shape = {x.size(0), weight.size(1) * groups};
  for (int i = 0, axes = strides.size(); i < axes; ++i) {
    if (surely_less(alnico::max(strides[i], dilations[i]) - 1, extra[i])) {
      fail(ErrorKind::value, "expected 'output_padding' below the strides ", strides,
           " or the dilations ", dilations, ", got ", extra);
    }
    const Dim span = (weight.size(i + 2) - 1) * dilations[i] + 1;
    shape.push_back((x.size(i + 2) - 1) * strides[i] + span + extra[i] - pads[i] - pads[i + axes]);
    if (surely_less(weight.size(i + 2), 1) || surely_less(x.size(i + 2), 1) ||
        surely_less(shape.back(), 0)) {
      fail(ErrorKind::value, "a window of size ", weight.shape().slice(2, x.rank()),
           " does not fit shape ", x.shape(), " with pads ", pads);
    }
  }
  return {{dtype, shape}};
}

// (inputs, outputs / groups, kernel...) as (outputs, inputs / groups, kernel...).
Value swap_channels(const Value& weight, int64_t groups) {
  if (groups == 1) return swapaxes({weight}, {{"first", 0}, {"second", 1}});
  Dims split = weight.shape(), merged = split;
  split[0] = merged[1] = floor_div(split[0], groups);
  merged[0] = split[1] * groups;
  split.insert(0, groups);
  return with_shape(swapaxes({with_shape(weight, split)}, {{"first", 1}, {"second", 2}}), merged);
}

// Along one axis: the outputs first, first + stride, ... are a convolution of stride 1 with the
// taps last, last - step, ... So a stride costs no products with zeros.
struct Phase {
  int64_t first, last, step, dilation;
  int64_t before, after;  // Padding, which crops if it is negative.
};

std::vector<Phase> phases_along(const Call& call, int i, int64_t length) {
  const int64_t stride = call.attr("strides").integers()[i],
                dilation = call.attr("dilations").integers()[i];
  const int64_t pad = call.attr("pads").integers()[i];
  const int64_t inputs = call[0].size(i + 2).value(), taps = call[1].size(i + 2).value();
  const int64_t common = std::gcd(stride, dilation), step = stride / common;
  std::vector<Phase> phases;
  for (int64_t last = std::max<int64_t>(taps - step, 0); last < taps; ++last) {
    const int64_t first = (Dim(last * dilation - pad) % stride).value();
    const int64_t count = ceil_div(length - first, stride),
                  reach = last / step * (dilation / common);
    const int64_t before = (last * dilation - pad - first) / stride;
    const int64_t after = count + reach - inputs - before;
    if (count > 0 && inputs + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0) > 0)
      phases.push_back({first, last, step, dilation / common, before, after});
  }
  return phases;
}

Value convolve_phase(Value x, Value weight, const std::vector<Phase>& phases, const Attr& groups) {
  const int axes = static_cast<int>(phases.size());
  Shape dilations, pads(2 * axes);
  for (int i = 0; i < axes; ++i) {
    const auto [first, last, step, dilation, before, after] = phases[i];
    weight = slice({weight}, {{"axis", i + 2}, {"start", last}, {"step", -step}});
    if (before < 0 || after < 0) {
      x = slice({x}, {{"axis", i + 2},
                      {"start", std::max<int64_t>(-before, 0)},
                      {"stop", x.size(i + 2) + std::min<int64_t>(after, 0)}});
    }
    dilations.push_back(dilation);
    pads[i] = std::max<int64_t>(before, 0);
    pads[i + axes] = std::max<int64_t>(after, 0);
  }
  return conv({x, weight}, {{"dilations", dilations}, {"pads", pads}, {"groups", groups}});
}

Values decompose_conv_transpose(const Call& call) {
  Call canonical = call;
  const Type result = infer_conv_transpose(canonical)[0];
  const Value weight = swap_channels(call[1], call.attr("groups").integer());
  std::vector<std::vector<Phase>> combinations = {{}};
  for (int i = 0; i + 2 < result.rank(); ++i) {
    std::vector<std::vector<Phase>> longer;
    for (const auto& start : combinations) {
      for (const Phase& phase : phases_along(call, i, result.shape[i + 2].value()))
        longer.emplace_back(start).push_back(phase);
    }
    combinations = std::move(longer);
  }
  Values parts;
  Shape starts;
  for (const auto& phases : combinations) {
    parts.push_back(convolve_phase(call[0], weight, phases, call.attr("groups")));
    starts.append({0, 0});
    for (const Phase& phase : phases) starts.push_back(phase.first);
  }
  if (parts.empty()) return {copy({zeros(result)})};
  if (parts.size() == 1 && parts[0].type() == result) return parts;
  Dims steps = {1, 1};
  steps.append(call.attr("strides").dims());
  return {interleave(parts, {{"shape", result.shape}, {"starts", starts}, {"steps", steps}})};
}

Types infer_weight_gradient(Call& call) {
  const DType dtype = call.promote(kNumeric);
  const Dims shape = call.attr("shape").dims();
  if (const Dims expected = conv_shape(call, shape); shapes_differ(expected, call[1].shape()))
    fail(ErrorKind::value, "expected a gradient of shape ", expected, ", got ", call[1].shape());
  return {{dtype, shape}};
}

Values decompose_weight_gradient(const Call& call) {
  const Value& g = call[1];
  const Dims& shape = call.attr("shape").dims();
  const Value columns = conv_columns(call[0], shape, call.attrs, g.shape());
  const Dim groups = columns.size(1);
  const Value rows = reshape(
      {g}, {{"shape", Dims{g.size(0), groups, floor_div(shape[0], groups), columns.size(3)}}});
  return {with_shape(sum({matmul({rows, matrix_transpose({columns})})}, {{"axes", 0}}), shape)};
}

Attrs window_of(const Attrs& attrs) {
  return {{"strides", attrs["strides"]},
          {"dilations", attrs["dilations"]},
          {"pads", attrs["pads"]},
          {"groups", attrs["groups"]}};
}

// A stride of the transposed convolution may leave room for one more window than there were.
Value convolve_to(const Dims& shape, const Value& x, const Value& weight, const Attrs& attrs) {
  Value y = conv({x, weight}, window_of(attrs));
  for (int axis = 2; axis < shape.size(); ++axis) {
    if (y.size(axis) != shape[axis]) y = slice({y}, {{"axis", axis}, {"stop", shape[axis]}});
  }
  return y;
}

Values differentiate_conv_transpose(const Backward& b) {
  const Value& g = b.cotangent();
  Call forward{&conv, {g, b[1]}, window_of(b.attrs)};
  const Dims positions = conv_shape(forward, b[1].shape());
  Dims after(positions.size());
  for (int axis = 2; axis < after.size(); ++axis) after[axis] = positions[axis] - b[0].size(axis);
  const Value x = after == Dims(after.size())
                      ? b[0]
                      : pad({b[0], 0}, {{"before", Dims(after.size())}, {"after", after}});
  return {convolve_to(b[0].shape(), g, conjugate(b[1]), b.attrs),
          weight_gradient_of_conv(b[1].shape(), g, conjugate(x), b.attrs)};
}

}  // namespace

Value input_gradient_of_conv(const Dims& shape, const Value& g, const Value& weight,
                             const Attrs& attrs) {
  const Dims& pads = attrs["pads"].dims();
  Dims unread;
  for (int i = 0, axes = shape.size() - 2; i < axes; ++i) {
    const Dim span = (weight.size(i + 2) - 1) * attrs["dilations"].dims()[i] + 1;
    unread.push_back(pads[i] + shape[i + 2] + pads[i + axes] - span -
                     (g.size(i + 2) - 1) * attrs["strides"].dims()[i]);
  }
  Attrs all = window_of(attrs);
  all.set("output_padding", unread);
  return conv_transpose({g, weight}, all);
}

Value weight_gradient_of_conv(const Dims& shape, const Value& x, const Value& g,
                              const Attrs& attrs) {
  Attrs all = window_of(attrs);
  all.set("shape", shape);
  return conv_weight_gradient({x, g}, all);
}

const Op conv_transpose({
    .name = "conv_transpose",
    .inputs = {2},
    .attributes = conv_attributes({{"output_padding", integers, Dims{0}}}),
    .infer = infer_conv_transpose,
    .decompose = decompose_conv_transpose,
    .gradient = differentiate_conv_transpose,
    .is_public = true,
});

const Op conv_weight_gradient({
    .name = "conv_weight_gradient",
    .inputs = {2},
    .attributes = conv_attributes({{"shape", integers}}),
    .infer = infer_weight_gradient,
    .decompose = decompose_weight_gradient,
    .gradient = [](const Backward& b) -> Values {
      return {input_gradient_of_conv(b[0].shape(), conjugate(b[1]), b.cotangent(), b.attrs),
              conv({conjugate(b[0]), b.cotangent()}, window_of(b.attrs))};
    },
    .is_public = true,
});

}  // namespace alnico::ops
