// Convolution and pooling. One spatial axis runs as two.
#include "backends/metal/lowering.h"
#include "ops/convolution.h"

namespace alnico::metal {
namespace {

constexpr int64_t kLongestAxis = 65536, kLongestKernelSide = 255;

// The attributes for three spatial axes, of which the first ones may be idle.
struct Window {
  explicit Window(const Attrs& attrs) {
    const auto padded = [](Shape items, int64_t idle) {
      while (items.size() < 3) items.insert(0, idle);
      return items;
    };
    const Shape pads = attrs["pads"].integers();
    strides = padded(attrs["strides"].integers(), 1);
    dilations = padded(attrs["dilations"].integers(), 1);
    before = padded(pads.slice(0, pads.size() / 2), 0);
    after = padded(pads.slice(pads.size() / 2, pads.size()), 0);
    if (attrs.find("kernel")) kernel = padded(attrs["kernel"].integers(), 1);
    if (attrs.find("groups")) groups = attrs["groups"].integer();
  }

  Shape strides, dilations, before, after, kernel;
  int64_t groups = 1;
};

Shape as_image(Shape shape) {
  if (shape.size() == 3) shape.insert(2, 1);
  return shape;
}

Term as_image(const Term& x) { return reshape(x, as_image(x.shape)); }

MPSGraphConvolution2DOpDescriptor* describe_2d(const Window& w) {
  return
      [MPSGraphConvolution2DOpDescriptor descriptorWithStrideInX:w.strides[2]
                                                       strideInY:w.strides[1]
                                                 dilationRateInX:w.dilations[2]
                                                 dilationRateInY:w.dilations[1]
                                                          groups:w.groups
                                                     paddingLeft:w.before[2]
                                                    paddingRight:w.after[2]
                                                      paddingTop:w.before[1]
                                                   paddingBottom:w.after[1]
                                                    paddingStyle:MPSGraphPaddingStyleExplicit
                                                      dataLayout:MPSGraphTensorNamedDataLayoutNCHW
                                                   weightsLayout:MPSGraphTensorNamedDataLayoutOIHW];
}

MPSGraphConvolution3DOpDescriptor* describe_3d(const Window& w) {
  return [MPSGraphConvolution3DOpDescriptor
      descriptorWithStrideInX:w.strides[2]
                    strideInY:w.strides[1]
                    strideInZ:w.strides[0]
              dilationRateInX:w.dilations[2]
              dilationRateInY:w.dilations[1]
              dilationRateInZ:w.dilations[0]
                       groups:w.groups
                  paddingLeft:w.before[2]
                 paddingRight:w.after[2]
                   paddingTop:w.before[1]
                paddingBottom:w.after[1]
                 paddingFront:w.before[0]
                  paddingBack:w.after[0]
                 paddingStyle:MPSGraphPaddingStyleExplicit
                   dataLayout:MPSGraphTensorNamedDataLayoutNCDHW
                weightsLayout:MPSGraphTensorNamedDataLayoutOIDHW];
}

Terms lower_convolution(const Site& site) {
  const Term a = as_image(site[0]), b = as_image(site[1]);
  const Shape shape = as_image(site.shape());
  const Window window(site.call.attrs);
  MPSGraphTensor* result;
  if (site.call.op == &ops::conv_transpose) {
    result = [a.graph convolution2DDataGradientWithIncomingGradientTensor:a.tensor
                                                            weightsTensor:b.tensor
                                                              outputShape:to_mps(shape)
                                             forwardConvolutionDescriptor:describe_2d(window)
                                                                     name:nil];
  } else if (site.call.op == &ops::conv_weight_gradient) {
    result = [a.graph convolution2DWeightsGradientWithIncomingGradientTensor:b.tensor
                                                                sourceTensor:a.tensor
                                                                 outputShape:to_mps(shape)
                                                forwardConvolutionDescriptor:describe_2d(window)
                                                                        name:nil];
  } else if (a.rank() == 4) {
    result = [a.graph convolution2DWithSourceTensor:a.tensor
                                      weightsTensor:b.tensor
                                         descriptor:describe_2d(window)
                                               name:nil];
  } else {
    result = [a.graph convolution3DWithSourceTensor:a.tensor
                                      weightsTensor:b.tensor
                                         descriptor:describe_3d(window)
                                               name:nil];
  }
  return {a.with(result, shape)};
}

bool accepts_convolution(const Call& call) {
  if (call[0].rank() == 5) return call.op == &ops::conv && call.attr("groups").integer() == 1;
  if (call.op != &ops::conv_transpose) return true;
  const Shape extra = call.attr("output_padding").integers(), pads = call.attr("pads").integers();
  const bool is_depthwise = call[0].size(1) == call.attr("groups").integer();
  for (int axis = 0; axis < extra.size(); ++axis) {
    // With this much output padding, it is not the gradient of any convolution.
    if (extra[axis] >= call.attr("strides").integers()[axis]) return false;
    // macOS 27 derives a negative padding from this, and aborts.
    if (is_depthwise && extra[axis] > pads[extra.size() + axis]) return false;
  }
  return true;
}

std::string_view refuse_convolution(const Call& call, const Types& results) {
  for (const Dims& shape : {call[0].shape(), call[1].shape(), results[0].shape}) {
    if (std::ranges::max(to_shape(shape)) > kLongestAxis)
      return "MPSGraph has convolved axes longer than 65,536 wrongly";
  }
  const Shape weight =
      to_shape(call.op == &ops::conv_weight_gradient ? results[0].shape : call[1].shape());
  if (std::ranges::max(weight.slice(2, weight.size())) > kLongestKernelSide)
    return "MPSGraph has convolved wrongly with a kernel side of 256";
  return {};
}

// Every window must have a cell of the input, and an average must not overhang the padding.
bool accepts_pool(const Call& call) {
  if (call[0].rank() > 4 || !is_kind(call[0].dtype(), kFloat)) return false;
  const Window w(call.attrs);
  const Shape image = as_image(to_shape(call[0].shape()));
  for (int i : {1, 2}) {
    const int64_t room = w.before[i] + image[i + 1] + w.after[i] - w.kernel[i];
    if (w.dilations[i] != 1 || std::max(w.before[i], w.after[i]) >= w.kernel[i]) return false;
    if (call.op == &ops::avg_pool && call.attr("ceil_mode").flag() && room % w.strides[i] != 0)
      return false;
  }
  return true;
}

MPSGraphPooling2DOpDescriptor* describe_pool(const Window& w) {
  return
      [MPSGraphPooling2DOpDescriptor descriptorWithKernelWidth:w.kernel[2]
                                                  kernelHeight:w.kernel[1]
                                                     strideInX:w.strides[2]
                                                     strideInY:w.strides[1]
                                               dilationRateInX:1
                                               dilationRateInY:1
                                                   paddingLeft:w.before[2]
                                                  paddingRight:w.after[2]
                                                    paddingTop:w.before[1]
                                                 paddingBottom:w.after[1]
                                                  paddingStyle:MPSGraphPaddingStyleExplicit
                                                    dataLayout:MPSGraphTensorNamedDataLayoutNCHW];
}

// Moves each positive float32 to a neighbour, which keeps their order.
Term step_positives(const Term& x, int step) {
  const Term bits = bitcast(x, DType::int32);
  return bitcast(where(bits > 0, bits + step, bits), DType::float32);
}

Terms lower_max_pool(const Site& site) {
  const Term x = as_image(site[0]);
  const Shape shape = as_image(site.shape());
  Window w(site.call.attrs);
  // Just the padding that the last window needs, so that MPSGraph's own ceil mode plays no part.
  for (int i : {1, 2}) {
    const int64_t end = (shape[i + 1] - 1) * w.strides[i] + w.kernel[i];
    w.after[i] = std::max<int64_t>(end - w.before[i] - x.shape[i + 1], 0);
  }
  // MPSGraph's maximum drops NaN. One step down frees infinity to stand for it.
  const Term keys = where(is_nan(x), HUGE_VAL, step_positives(x, -1));
  const Term largest = keys.with([x.graph maxPooling2DWithSourceTensor:keys.tensor
                                                            descriptor:describe_pool(w)
                                                                  name:nil],
                                 shape);
  return {where(equal(largest, HUGE_VAL), NAN, step_positives(largest, 1))};
}

Terms lower_avg_pool(const Site& site) {
  Term x = as_image(site[0]);
  Window w(site.call.attrs);
  // MPSGraph has counted its padding wrongly, so zeros that count are real ones.
  for (int i : {1, 2}) {
    if (!site.attr("count_include_pad").flag()) break;
    const auto zeros = [&](int64_t& count) {
      Term border = x;
      border.tensor = nil;
      border.shape[i + 1] = std::exchange(count, 0);
      return border.size() == 0 ? border : broadcast(scalar(x.graph, x.dtype, 0), border.shape);
    };
    x = concat({zeros(w.before[i]), x, zeros(w.after[i])}, i + 1);
  }
  return {x.with([x.graph avgPooling2DWithSourceTensor:x.tensor
                                            descriptor:describe_pool(w)
                                                  name:nil],
                 as_image(site.shape()))};
}

const Converter convolution = {.lower = lower_convolution,
                               .kinds = kFloat,
                               .takes_halves = true,
                               .accepts = accepts_convolution,
                               .refusal = refuse_convolution};

// The gradient of a maximum is decomposed, since MPSGraph does not say where ties go.
const Registration windows_operations = {
    {ops::conv, convolution},
    {ops::conv_transpose, convolution},
    {ops::conv_weight_gradient, convolution},
    {ops::max_pool, {.lower = lower_max_pool, .accepts = accepts_pool}},
    {ops::avg_pool, {.lower = lower_avg_pool, .accepts = accepts_pool}},
};

}  // namespace
}  // namespace alnico::metal
