// Convolution and its two adjoints, channels-last. The first takes a bias, a residual and ReLU.
#include "ops/convolution.h"

#include "backends/cuda/lower/cudnn_convolution.h"
#include "backends/cuda/lower/depthwise.h"
#include "backends/cuda/lower/matmul.h"
#include "ops/linalg.h"

namespace alnico::cuda {
namespace {

// Tensor cores take channels in groups of so many, or a first layer's in half as many.
constexpr int64_t kChannelGroup = 8;

// cuDNN pads both sides of an axis alike. This is x with the rest of its padding, and with zeros up
// to a number of channels.
Operand evenly_padded(Lowering& lowering, const Operand& x, const Shape& pads, int64_t channels) {
  const Shape none(x.layout.rank(), 0);
  Shape before = none, after = none;
  after[1] = channels - x.layout.shape[1];
  for (int i = 0, axes = pads.size() / 2; i < axes; ++i) {
    before[i + 2] = std::max<int64_t>(pads[i] - pads[i + axes], 0);
    after[i + 2] = std::max<int64_t>(pads[i + axes] - pads[i], 0);
  }
  if (before == none && after == none) return lowering.in_channels_last(x);
  return add_padded(lowering, x, lowering.zeros(x.layout.dtype, {}), before, after,
                    channels_last(x.layout.rank()));
}

Operand result_of(Lowering& lowering, const Site& site) {
  return lowering.new_image(site.results[0].dtype, site.results[0].shape);
}

void add_convolution(Lowering& lowering, const Site& site, Wanted wanted, const Operand& x,
                     const Operand& filter, const Operand& y) {
  const int axes = x.layout.rank() - 2;
  Shape pads = site.attrs["pads"].integers();
  for (int i = 0; i < axes; ++i) pads[i] = std::min(pads[i], pads[i + axes]);
  ConvolutionProblem problem{wanted,
                             x.layout,
                             filter.layout,
                             y.layout,
                             pads.slice(0, axes),
                             site.attrs["strides"].integers(),
                             site.attrs["dilations"].integers(),
                             static_cast<int>(site.attrs["groups"].integer()),
                             is_half(x.layout.dtype) || lowering.precision == Precision::fast,
                             site.bias.has_value(),
                             site.residual.has_value(),
                             site.low.has_value()};
  if (axes == 1) {  // cuDNN wants at least two spatial axes.
    for (Layout* layout : {&problem.x, &problem.filter, &problem.y}) layout->shape.insert(2, 1);
    problem.pads.insert(0, 0);
    problem.strides.insert(0, 1);
    problem.dilations.insert(0, 1);
  }
  Step step = wanted == Wanted::y   ? Step{{x, filter}, {y}}
              : wanted == Wanted::x ? Step{{filter, y}, {x}}
                                    : Step{{x, y}, {filter}};
  if (site.bias) step.inputs.push_back(lowering.row_major(*site.bias));
  if (site.residual) step.inputs.push_back(lowering.in_channels_last(*site.residual));
  const Layout& unpadded = wanted == Wanted::filter ? filter.layout : site.inputs[1].layout;
  step.flops = 2.0 * y.layout.size() * unpadded.size() / y.layout.shape[1];
  step.work = cudnn_convolution(problem);
  lowering.add(std::move(step));
}

// Windows that neither overlap nor leave gaps are the rows of a matrix product. That covers
// pointwise convolutions, and the patches of a vision transformer, whose few channels suit cuDNN
// badly. But only cuDNN can apply ReLU on the way.
std::optional<Operand> try_as_product(Lowering& lowering, Site& site) {
  const Operand &x = site.inputs[0], &filter = site.inputs[1];
  const Layout& y = site.results[0];
  const int rank = y.rank(), axes = rank - 2;
  const Shape kernel = filter.layout.shape.slice(2, rank);
  const bool is_pointwise = element_count(kernel) == 1;
  if (!is_half(y.dtype) || site.low || site.attrs["groups"].integer() != 1 ||
      site.attrs["strides"].integers() != kernel ||
      site.attrs["pads"].integers() != Shape(2 * axes, 0) ||
      site.attrs["dilations"].integers() != Shape(axes, 1) ||
      (!is_pointwise && x.layout.shape[1] >= kChannelGroup))
    return {};

  // Images, positions, cells and channels, as the filter's rows are stored.
  const Shape order = channels_last(rank);
  Layout windows = x.layout.permuted(order);
  for (int i = 0; i < axes; ++i) {
    windows.shape[1 + i] = y.shape[2 + i];
    windows.shape.insert(1 + axes + i, kernel[i]);
    windows.strides.insert(1 + axes + i, int64_t{windows.strides[1 + i]});
    windows.strides[1 + i] *= kernel[i];
  }
  const int64_t columns = y.shape[1], rows = y.size() / columns,
                depth = filter.layout.size() / columns;
  const auto matrix = [&](const Operand& stack, const Shape& shape) {
    const Operand source = stack.layout.reshaped(shape) ? stack : lowering.row_major(stack);
    return source.with(*source.layout.reshaped(shape));
  };
  const Operand weights = matrix(filter.with(filter.layout.permuted(order)), {columns, depth});
  Site product{
      ops::matmul,
      site.attrs,
      {matrix(x.with(windows), {rows, depth}), weights.with(weights.layout.permuted({1, 0}))},
      {Layout::contiguous(y.dtype, {rows, columns})}};
  if (site.bias) product.bias = matrix(*site.bias, {columns});
  if (site.residual)
    product.residual =
        matrix(site.residual->with(site.residual->layout.permuted(order)), {rows, columns});
  return add_product(lowering, product).with(Layout::dense(y.dtype, y.shape, order));
}

Operands lower_forward(Lowering& lowering, Site& site) {
  if (const auto result = try_depthwise(lowering, site)) return {*result};
  if (const auto result = try_as_product(lowering, site)) return {*result};
  const Operand y = result_of(lowering, site);
  const bool uses_groups = is_half(y.layout.dtype) && site.attrs["groups"].integer() == 1;
  const int64_t given = site.inputs[0].layout.shape[1];
  const int64_t group = given <= kChannelGroup / 2 ? kChannelGroup / 2 : kChannelGroup;
  const auto arranged = [&](const Operand& x, const Shape& pads) {
    return evenly_padded(lowering, x, pads,
                         uses_groups ? round_up(given, group) : x.layout.shape[1]);
  };
  const Operand x = arranged(site.inputs[0], site.attrs["pads"].integers()),
                filter = arranged(site.inputs[1], {});
  // cuDNN is often slow at a first layer, so that stays plain for its rivals unless it has a ReLU.
  const bool stays_plain = !site.low && x.layout.shape[1] < kChannelGroup;
  if (!site.bias || !uses_groups || stays_plain || y.layout.rank() > 4 ||
      y.layout.shape[1] % kChannelGroup != 0) {
    site.bias = site.residual = std::nullopt;
    site.low.reset();
  }
  add_convolution(lowering, site, Wanted::y, x, filter, y);
  return {y};
}

Operands lower_transposed(Lowering& lowering, Site& site) {
  if (const auto result = try_transposed_depthwise(lowering, site)) return {*result};
  const Operand x = result_of(lowering, site), y = lowering.in_channels_last(site.inputs[0]);
  add_convolution(lowering, site, Wanted::x, x, lowering.in_channels_last(site.inputs[1]), y);
  return {x};
}

Operands lower_weight_gradient(Lowering& lowering, Site& site) {
  if (const auto result = try_depthwise_weight_gradient(lowering, site)) return {*result};
  const Operand filter = result_of(lowering, site), y = lowering.in_channels_last(site.inputs[1]);
  const Operand x = evenly_padded(lowering, site.inputs[0], site.attrs["pads"].integers(),
                                  site.inputs[0].layout.shape[1]);
  add_convolution(lowering, site, Wanted::filter, x, filter, y);
  return {filter};
}

// cuDNN counts in 32 bits, and takes no empty tensor.
bool accepts(const Call& call) {
  Call canonical = call;
  const auto fits = [](const Dims& shape) {
    return !shape.contains(0) && !surely_less(INT32_MAX / 4, product(shape));
  };
  return is_narrow_float(call) && fits(call[0].shape()) && fits(call[1].shape()) &&
         fits(call.op->infer(canonical)[0].shape);
}

// It must be the adjoint of a convolution that pads evenly.
bool accepts_transposed(const Call& call) {
  const Dims &pads = call.attr("pads").dims(), &extra = call.attr("output_padding").dims();
  for (int i = 0, axes = extra.size(); i < axes; ++i) {
    if (pads[i] != pads[i + axes] || !surely_less(extra[i], call.attr("strides").dims()[i]))
      return false;
  }
  return accepts(call);
}

const Registration convolution_operations = {
    {ops::conv,
     {.accepts = accepts,
      .lower = lower_forward,
      .bias_axis = [](const Call&) { return std::optional(1); }}},
    {ops::conv_transpose, {.accepts = accepts_transposed, .lower = lower_transposed}},
    {ops::conv_weight_gradient, {.accepts = accepts, .lower = lower_weight_gradient}},
};

}  // namespace
}  // namespace alnico::cuda
