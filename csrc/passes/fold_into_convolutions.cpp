#include <cmath>

#include "ir/builtin.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/quantization.h"
#include "ops/reduction.h"
#include "ops/shape.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace alnico {
namespace {

// A value known to equal conv(x, weight) + bias, with a constant weight and bias. For float16,
// those stay in float32 until the end, so that they are rounded once.
struct Affine {
  Call conv;
  Value bias;          // May be null.
  double largest = 0;  // For float16: no weight or bias is larger.
};

// Whether `operand` is a constant that varies at most along the channels of `result`.
bool is_per_channel(const Match& operand, const Type& result) {
  const Dims& shape = operand.type().shape;
  const int channel_axis = shape.size() - result.rank() + 1;
  if (!operand.node().is_constant || shape.size() > result.rank()) return false;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && (axis != channel_axis || shape[axis] != result.shape[1])) return false;
  }
  return true;
}

// Infinite if the elements are not known yet.
double largest_magnitude(const Match& constant) {
  const Tensor* tensor = constant.graph->constant(constant.id);
  if (!tensor || tensor->size() == 0) return HUGE_VAL;
  const Scope evaluate(eager_builder());
  return ops::max({ops::abs({*tensor})}).tensor().item();
}

Value emit_affine(Affine affine) {
  const DType dtype = affine.conv[0].dtype();
  affine.conv.inputs[1] = cast(affine.conv[1], dtype);
  const Value result = emit(std::move(affine.conv))[0];
  return affine.bias ? result + cast(affine.bias, dtype) : result;
}

void absorb(Affine& affine, const Op& op, const Value& operand) {
  Value& bias = affine.bias;
  if (&op == &ops::add || &op == &ops::subtract) {
    bias = bias ? op({bias, operand}) : &op == &ops::add ? operand : -operand;
    return;
  }
  Value& weight = affine.conv.inputs[1];
  Dims per_filter(weight.rank(), 1);
  per_filter[0] = product(operand.shape());
  weight = op({at_least_float32(weight), ops::reshape({operand}, {{"shape", per_filter}})});
  if (bias) bias = op({bias, operand});
}

// `affine` after one more node, in which it is the operand `side`, if that keeps its form.
std::optional<Affine> extended(Affine affine, Rewriter& rewriter, const Match& root, int side) {
  const DType dtype = affine.conv[0].dtype();
  // A batch norm of float16 is computed in float32, between two casts.
  if (root.is(ops::astype)) {
    const DType to = root.type().dtype;
    return is_half(dtype) && (to == dtype || to == DType::float32) ? std::optional(affine)
                                                                   : std::nullopt;
  }
  const Match operand = root[1 - side];
  if (!is_per_channel(operand, root[side].type())) return {};
  if (is_half(dtype)) {
    constexpr double kLargestHalf = 65504;
    const double size = largest_magnitude(operand);
    affine.largest = root.is(ops::multiply) ? affine.largest * size : affine.largest + size;
    if (root.is(ops::divide) || !(affine.largest <= kLargestHalf)) return {};
  }
  absorb(affine, *root.node().op, at_least_float32(rewriter[operand.id]));
  return affine;
}

}  // namespace

GraphPtr fold_into_convolutions(const Graph& given) {
  if (!contains(given, ops::conv)) return given.shared_from_this();
  // Whether float16 would overflow depends on the scales themselves.
  const bool has_float16 = std::ranges::any_of(given.nodes(), [&](const Node& node) {
    return node.is(ops::conv) && given.type(node.result()).dtype == DType::float16;
  });
  const GraphPtr graph =
      has_float16 ? fold_constants(given, Folding::small) : given.shared_from_this();

  std::unordered_map<ValueId, Affine> affines;
  return rewrite(*graph, [&](Rewriter& rewriter, const Node& node) -> Values {
    const Match root{graph.get(), node.result()};
    const DType dtype = root.type().dtype;
    // Scaled weights are rounded again, which bfloat16 has too few bits for.
    if (!is_kind(dtype, kFloat) || dtype == DType::bfloat16) return {};
    // Quantised operands stay as they are, for a back end that convolves in integers.
    if (root.is(ops::conv) && root[1].node().is_constant &&
        !(root[0].is(ops::dequantize) && root[1].is(ops::dequantize)))
      affines.emplace(
          root.id,
          Affine{rewriter.translate(node), {}, is_half(dtype) ? largest_magnitude(root[1]) : 0});

    const bool commutes = root.is(ops::add) || root.is(ops::multiply);
    if (!commutes && !root.is(ops::subtract) && !root.is(ops::divide) && !root.is(ops::astype))
      return {};
    for (int side = 0; side <= commutes; ++side) {
      const auto found = affines.find(root[side].id);
      if (found == affines.end() || rewriter.uses(found->first) != 1) continue;
      const std::optional<Affine> affine = extended(found->second, rewriter, root, side);
      if (!affine) continue;
      affines.emplace(root.id, *affine);
      return dtype == affine->conv[0].dtype() ? Values{emit_affine(*affine)} : Values{};
    }
    return {};
  });
}

}  // namespace alnico
