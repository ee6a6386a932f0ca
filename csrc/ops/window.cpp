#include "ops/window.h"

#include "ops/arrange.h"

namespace alnico::ops {

using enum Attr::Kind;

Dims per_axis(Call& call, std::string_view name, int64_t least, int sides) {
  const int axes = call[0].rank() - 2;
  Dims values = call.attr(name).dims();
  if (values.size() == 1) values.resize(axes, Dim(values[0]));
  if (values.size() == axes && sides == 2) values.append(values);
  if (values.size() != axes * sides ||
      std::ranges::any_of(values, [&](const Dim& v) { return surely_less(v, least); })) {
    fail(ErrorKind::value, "expected '", name, "' of at least ", least, " for ", axes,
         " spatial axes, got ", call.attr(name).dims());
  }
  // Kernels multiply these by a tensor's strides.
  if (std::ranges::any_of(values, [](const Dim& v) { return surely_less(INT32_MAX, v); }))
    fail(ErrorKind::value, "expected '", name, "' of at most ", INT32_MAX, ", got ", values);
  call.attrs.set(name, values);
  return values;
}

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

Value conv_columns(const Value& x, const Dims& weight, const Attrs& attrs, const Dims& result) {
  const int rank = x.rank();
  const Dims kernel = weight.slice(2, rank);
  Shape order = {0, 1};
  order.append(axis_range(rank, 2 * rank - 2));
  order.append(axis_range(2, rank));
  const Value patches = windows(pad_spatial(x, 0, attrs["pads"].dims()), 0, kernel, attrs, result);
  const Dims shape = {x.size(0), attrs["groups"].dim(), weight[1] * product(kernel),
                      product(result.slice(2, rank))};
  return with_shape(permute_dims({patches}, {{"axes", order}}), shape);
}

std::vector<AttrSpec> conv_attributes(std::vector<AttrSpec> more) {
  more.insert(more.begin(), {{"strides", integers, Dims{1}},
                             {"dilations", integers, Dims{1}},
                             {"pads", integers, Dims{0}},
                             {"groups", integer, 1}});
  return more;
}

}  // namespace alnico::ops
