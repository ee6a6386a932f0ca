#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/quantization.h"
#include "ops/shape.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace alnico {
namespace {

// A value known to equal conv(x, weight) + bias, with a constant weight and bias.
struct Affine {
  Call conv;
  Value bias;  // May be null.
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

void absorb(Affine& affine, const Op& op, const Value& operand) {
  Value& bias = affine.bias;
  if (&op == &ops::add || &op == &ops::subtract) {
    bias = bias ? op({bias, operand}) : &op == &ops::add ? operand : -operand;
    return;
  }
  Value& weight = affine.conv.inputs[1];
  Dims per_filter(weight.rank(), 1);
  per_filter[0] = product(operand.shape());
  weight = op({weight, ops::reshape({operand}, {{"shape", per_filter}})});
  if (bias) bias = op({bias, operand});
}

}  // namespace

GraphPtr fold_into_convolutions(const Graph& graph) {
  if (!contains(graph, ops::conv)) return graph.shared_from_this();
  std::unordered_map<ValueId, Affine> affines;
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> Values {
    const Match root{&graph, node.result()};
    const DType dtype = root.type().dtype;
    if (!is_kind(dtype, kFloat) || is_half(dtype))
      return {};  // Scaled half weights would lose bits.
    // Quantised operands stay as they are, for a back end that convolves in integers.
    if (root.is(ops::conv) && root[1].node().is_constant &&
        !(root[0].is(ops::dequantize) && root[1].is(ops::dequantize)))
      affines.emplace(root.id, Affine{rewriter.translate(node), {}});

    const bool commutes = root.is(ops::add) || root.is(ops::multiply);
    if (!commutes && !root.is(ops::subtract) && !root.is(ops::divide)) return {};
    for (int side = 0; side <= commutes; ++side) {
      const Match inner = root[side], operand = root[1 - side];
      const auto found = affines.find(inner.id);
      if (found == affines.end() || rewriter.uses(inner.id) != 1 ||
          !is_per_channel(operand, inner.type()))
        continue;
      Affine& affine = affines.emplace(root.id, found->second).first->second;
      absorb(affine, *node.op, rewriter[operand.id]);
      const Value result = emit(affine.conv)[0];
      return {affine.bias ? result + affine.bias : result};
    }
    return {};
  });
}

}  // namespace alnico
