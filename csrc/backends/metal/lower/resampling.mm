// Bilinear resizing and sampling. Other modes are decomposed into lookups, whose ties are exact.
#include "ops/resampling.h"

#include "backends/metal/converter.h"

namespace alnico::metal {
namespace {

bool is_bilinear(const Call& call) {
  return call[0].rank() == 4 &&
         call.attr("mode").as<ops::ResampleMode>() == ops::ResampleMode::linear &&
         is_kind(call[0].dtype(), kFloat);
}

bool accepts_resize(const Call& call) {
  if (!is_bilinear(call) || call.inputs.size() > 1 || call.attr("axes").integers() != Shape{2, 3})
    return false;
  const auto alignment = call.attr("alignment").as<ops::Alignment>();
  Shape sizes = call.attr("sizes").integers();
  sizes.append(to_shape(call[0].shape()).slice(2, 4));
  return alignment == ops::Alignment::edges ||
         (alignment == ops::Alignment::corners && !sizes.contains(1));
}

Terms lower_resize(const Site& site) {
  const Term& x = site[0];
  const Term size = constant(x.graph, Tensor::from_host(DType::int64, {2}, &site.shape()[2]));
  return {x.with([x.graph resizeBilinearWithTensor:x.tensor
                                        sizeTensor:size.tensor
                                      centerResult:YES
                                      alignCorners:site.attr("alignment").as<ops::Alignment>() ==
                                                   ops::Alignment::corners
                                            layout:MPSGraphTensorNamedDataLayoutNCHW
                                              name:nil],
                 site.shape())};
}

bool is_zero(const Value& x) {
  const Tensor* tensor = x.is_traced() ? x.graph()->constant(x.id()) : &x.tensor();
  return tensor && is_host(*tensor) && tensor->item() == 0;
}

bool accepts_grid_sample(const Call& call) {
  const Attr& layout = call.attr("layout");
  const auto padding = call.attr("padding_mode").as<ops::GridPadding>();
  return is_bilinear(call) && (layout.is_none() || layout.text() == "nchw") &&
         padding == ops::GridPadding::constant && is_zero(call[2]) &&
         call.attr("normalized").flag() && !call.attr("relative").flag();
}

Terms lower_grid_sample(const Site& site) {
  const Term &x = site[0], &grid = site[1];
  // Points further out read only zeros too, and MPSGraph need not turn them into integers.
  const Term near = where(is_nan(grid), 0, maximum(minimum(grid, 4), -4));
  const Term y = x.with([x.graph sampleGridWithSourceTensor:x.tensor
                                           coordinateTensor:near.tensor
                                                     layout:MPSGraphTensorNamedDataLayoutNCHW
                                       normalizeCoordinates:YES
                                        relativeCoordinates:NO
                                               alignCorners:site.attr("align_corners").flag()
                                                paddingMode:MPSGraphPaddingModeConstant
                                               samplingMode:MPSGraphResizeBilinear
                                              constantValue:0
                                                       name:nil],
                        site.shape());
  return {where(transpose(reduce(Reduce::max, is_nan(grid), 3), {0, 3, 1, 2}), NAN, y)};
}

const Registration resampling_operations = {
    {ops::resize, {.lower = lower_resize, .accepts = accepts_resize}},
    {ops::grid_sample, {.lower = lower_grid_sample, .accepts = accepts_grid_sample}},
};

}  // namespace
}  // namespace alnico::metal
