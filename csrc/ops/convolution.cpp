#include "ops/convolution.h"

#include <cmath>

#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/linalg.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

// Gives a window attribute one entry per spatial axis, or `sides` of them.
Dims per_axis(Call& call, std::string_view name, int64_t least, int sides = 1) {
  const int axes = call[0].rank() - 2;
  Dims values = call.attr(name).dims();
  if (values.size() == 1) values.resize(axes, Dim(values[0]));
  if (values.size() == axes && sides == 2) values.append(values);
  if (values.size() != axes * sides ||
      std::ranges::any_of(values, [&](const Dim& v) { return surely_less(v, least); })) {
    fail(ErrorKind::value, "expected '", name, "' of at least ", least, " for ", axes,
         " spatial axes, got ", call.attr(name).dims());
  }
  call.attrs.set(name, values);
  return values;
}

// The input's shape with the number of window positions along each spatial axis.
Dims window_shape(Call& call, const Dims& kernel, bool ceil_mode) {
  const Dims strides = per_axis(call, "strides", 1), dilations = per_axis(call, "dilations", 1);
  const Dims pads = per_axis(call, "pads", 0, 2);
  Dims shape = call[0].shape();
  for (int i = 0; i < kernel.size(); ++i) {
    Dim& size = shape[i + 2];
    const Dim slack = pads[i] + size + pads[i + kernel.size()] - (kernel[i] - 1) * dilations[i] - 1;
    // With ceil_mode a last window may overhang, provided that it starts before the padding.
    size = ceil_mode
               ? alnico::min(ceil_div(slack, strides[i]) + 1, ceil_div(pads[i] + size, strides[i]))
               : floor_div(slack, strides[i]) + 1;
    if (surely_less(kernel[i], 1) || surely_less(size, 1)) {
      fail(ErrorKind::value, "a window of size ", kernel, " with dilations ", dilations,
           " does not fit shape ", call[0].shape(), " with pads ", pads);
    }
  }
  return shape;
}

Value pad_spatial(const Value& x, const Value& fill, const Dims& pads) {
  if (std::ranges::all_of(pads, [](const Dim& count) { return count == 0; })) return x;
  Dims before = {0, 0}, after = {0, 0};
  before.append(pads.slice(0, pads.size() / 2));
  after.append(pads.slice(pads.size() / 2, pads.size()));
  return pad({x, fill}, {{"before", before}, {"after", after}});
}

// A view of the windows of a padded x, of shape (batch, channels, positions..., kernel...).
// `result` has the number of positions; cells that overhang the padding hold `fill`.
Value windows(Value x, const Value& fill, const Dims& kernel, const Attrs& attrs,
              const Dims& result) {
  const Dims &strides = attrs["strides"].dims(), &dilations = attrs["dilations"].dims();
  Dims spans, overhang(kernel.size());
  for (int i = 0; i < kernel.size(); ++i) {
    spans.push_back((kernel[i] - 1) * dilations[i] + 1);
    overhang.push_back(alnico::max((result[i + 2] - 1) * strides[i] + spans[i] - x.size(i + 2), 0));
  }
  x = pad_spatial(x, fill, overhang);
  for (int i = 0; i < kernel.size(); ++i) {
    x = unfold({x}, {{"axis", i + 2}, {"size", spans[i]}, {"step", strides[i]}});
    x = slice({x}, {{"axis", i + 2}, {"stop", result[i + 2]}});
    x = slice({x}, {{"axis", -1}, {"step", dilations[i]}});
  }
  return x;
}

// One matrix product per group, with a row for each window.
Values decompose_conv(const Call& call) {
  const Value &x = call[0], &weight = call[1];
  Call canonical = call;
  const Dims result = conv_shape(canonical, weight.shape());
  const int rank = x.rank();
  const Dims kernel = weight.shape().slice(2, rank);
  const Dim groups = call.attr("groups").dim(), depth = weight.size(1) * product(kernel);
  const Dim positions = product(result.slice(2, rank));

  Shape order = {0, 1};
  order.append(axis_range(rank, 2 * rank - 2));
  order.append(axis_range(2, rank));
  const Value patches =
      windows(pad_spatial(x, 0, call.attr("pads").dims()), 0, kernel, call.attrs, result);
  const Value columns = reshape({permute_dims({patches}, {{"axes", order}})},
                                {{"shape", Dims{x.size(0), groups, depth, positions}}});
  const Value filters =
      reshape({weight}, {{"shape", Dims{groups, floor_div(weight.size(0), groups), depth}}});
  return {reshape({matmul({filters, columns})}, {{"shape", result}})};
}

Dims pool_shape(Call& call) {
  require_rank("an input", call[0], 3, 6);
  Dims kernel = per_axis(call, "kernel", 1);
  if (call.attr("strides").is_none()) call.attrs.set("strides", kernel);
  const Dims shape = window_shape(call, kernel, call.attr("ceil_mode").flag());
  // With ceil_mode a window can be far larger than the padded input, and the excess changes
  // nothing.
  const Dims& pads = call.attr("pads").dims();
  for (int i = 0; i < kernel.size(); ++i) {
    const Dim padded = pads[i] + call[0].size(i + 2) + pads[i + kernel.size()];
    if (call.attr("dilations").dims()[i] == 1 && surely_less(padded, kernel[i])) kernel[i] = padded;
  }
  call.attrs.set("kernel", kernel);
  return shape;
}

Value reduce_windows(const Op& reduction, const Value& padded, const Value& fill, Call call) {
  const int rank = padded.rank();
  const Value cells =
      windows(padded, fill, call.attr("kernel").dims(), call.attrs, pool_shape(call));
  return reduction({cells}, {{"axes", axis_range(rank, 2 * rank - 2)}});
}

Values decompose_max_pool(const Call& call) {
  const Value lowest = cast(-HUGE_VAL, call[0].dtype());
  return {
      reduce_windows(max, pad_spatial(call[0], lowest, call.attr("pads").dims()), lowest, call)};
}

Values decompose_avg_pool(const Call& call) {
  const Dims& pads = call.attr("pads").dims();
  Dims plane = call[0].shape();
  plane[0] = plane[1] = 1;
  const Value ones = full({1}, {{"shape", plane}, {"dtype", call[0].dtype()}});
  const Value counted = pad_spatial(ones, call.attr("count_include_pad").flag(), pads);
  return {reduce_windows(sum, pad_spatial(call[0], 0, pads), 0, call) /
          reduce_windows(sum, counted, 0, call)};
}

std::vector<AttrSpec> pool_attributes(std::vector<AttrSpec> more) {
  more.insert(more.begin(), {{"kernel", integers},
                             {"strides", integers, Attr()},
                             {"dilations", integers, Dims{1}},
                             {"pads", integers, Dims{0}},
                             {"ceil_mode", flag, false}});
  return more;
}

}  // namespace

Value pooling_windows(const Value& x, const Value& fill, const Attrs& attrs) {
  Call call{&max_pool, {x}, attrs};
  const Dims result = pool_shape(call);
  return windows(pad_spatial(x, fill, call.attr("pads").dims()), fill, call.attr("kernel").dims(),
                 call.attrs, result);
}

Dims conv_shape(Call& call, const Dims& weight) {
  const Value& x = call[0];
  require_rank("an input", x, 3, 5);
  const int64_t groups = call.attr("groups").integer();
  if (weight.size() != x.rank() || groups < 1 || surely_differ(weight[1] * groups, x.size(1)) ||
      surely_differ(weight[0] % groups, 0)) {
    fail(ErrorKind::value, "a weight of shape ", weight, " with groups=", groups,
         " does not fit an input of shape ", x.shape());
  }
  Dims shape = window_shape(call, weight.slice(2, weight.size()), false);
  shape[1] = weight[0];
  return shape;
}

const Op conv({
    .name = "conv",
    .inputs = {2},
    .attributes = {{"strides", integers, Dims{1}},
                   {"dilations", integers, Dims{1}},
                   {"pads", integers, Dims{0}},
                   {"groups", integer, 1}},
    .infer = [](Call& call) -> Types {
      return {{call.promote(kNumeric), conv_shape(call, call[1].shape())}};
    },
    .decompose = decompose_conv,
});

const Op max_pool({
    .name = "max_pool",
    .inputs = {1},
    .attributes = pool_attributes({}),
    .infer = [](Call& call) -> Types { return {{call.promote(kReal), pool_shape(call)}}; },
    .decompose = decompose_max_pool,
});

const Op avg_pool({
    .name = "avg_pool",
    .inputs = {1},
    .attributes = pool_attributes({{"count_include_pad", flag, true}}),
    .infer = [](Call& call) -> Types { return {{call.promote(kFloat), pool_shape(call)}}; },
    .decompose = decompose_avg_pool,
});

}  // namespace alnico::ops
