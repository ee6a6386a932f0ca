// Stencils, which reduce the products of a weight and each window.
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/padding.h"
#include "ops/reduction.h"
#include "ops/sliding.h"
#include "ops/window_placement.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

enum class StencilReduce { sum, prod, min, max, argmin, argmax };
constexpr EnumValue kStencilReduces[] = {
    {"sum", StencilReduce::sum},       {"prod", StencilReduce::prod},
    {"amin", StencilReduce::min},      {"amax", StencilReduce::max},
    {"argmin", StencilReduce::argmin}, {"argmax", StencilReduce::argmax}};

Values decompose_stencil(const Call& call) {
  const Value& weight = call[1];
  require_rank("a weight", weight, 1, 4);
  const auto reduce = call.attr("reduce").as<StencilReduce>();
  const DType type = Call{nullptr, {call[0], weight}}.common_dtype();
  require_kind("operands", type, kNumeric);
  const DType wide = is_half(type) ? DType::float32 : type;
  Value x = cast(as_planes(call[0], weight.rank()), wide);
  WindowPlacement placement(call.attrs, weight.shape(), spatial_sizes(x));
  x = placement.take_padding(x, call.attrs, call[2], call.attr("mode"));
  const Value cells = placement.cells(x, 0);

  const Op* const reductions[] = {&sum, &prod, &min, &max, &argmin, &argmax};
  const Op& reduction = *reductions[static_cast<int>(reduce)];
  if (reduce != StencilReduce::argmin && reduce != StencilReduce::argmax) {
    const Value y = reduce_cells(reduction, weight.rank(), {cells, weight},
                                 [](const Values& v) { return v[0] * v[1]; });
    return {from_planes(cast(y, type), call[0])};
  }
  const Value rows = with_shape(
      cells * weight, joined(cells.shape().slice(0, x.rank()), {product(weight.shape())}));
  return {from_planes(reduction({rows}, {{"axis", -1}}), call[0])};
}

}  // namespace

const Op stencil = windowed("stencil", {3}, decompose_stencil,
                            {enum_attribute("reduce", kStencilReduces, StencilReduce::sum),
                             enum_attribute("mode", kBoundaries, Boundary::constant),
                             {"offsets", integers, Attr()}});

}  // namespace alnico::ops
