#include "ir/builtin.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace alnico {
namespace {

constexpr int64_t kSmallBytes = 16 << 10;
constexpr int64_t kWeightBytes = 1 << 20;
constexpr int64_t kWeightGrowth = 4;  // Enough to dequantise int8.

bool is_worth_folding(const Graph& graph, const Node& node, const Call& call, Folding extent) {
  int64_t bytes = 0, source_bytes = 0;
  for (ValueId id : node.results) {
    if (!all_known(graph.type(id).shape)) return false;
    bytes += product(graph.type(id).shape).value() * size_of(graph.type(id).dtype);
  }
  if (node.op->view && node.op->view(call[0].tensor().layout(), call.attrs,
                                     to_shape(graph.type(node.result()).shape))) {
    return true;
  }
  if (extent == Folding::small) return bytes <= kSmallBytes;
  for (const Value& input : call.inputs)
    source_bytes += input.tensor().layout().without_repeats().bytes();
  return !node.op->is_public || bytes <= std::max(kWeightBytes, kWeightGrowth * source_bytes);
}

}  // namespace

GraphPtr fold_constants(const Graph& graph, Folding extent) {
  // Constants stay bare tensors until a kept node needs them, and are dropped after their last use.
  std::vector<int> pending = graph.use_counts();
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> Values {
    if (node.is(ops::constant)) return {node.attrs["value"].tensor()};
    Call call = rewriter.translate(node);
    for (ValueId id : node.inputs) {
      if (--pending[id] == 0) rewriter[id] = {};
    }
    if (!node.is_constant || std::ranges::any_of(call.inputs, &Value::is_traced) ||
        !is_worth_folding(graph, node, call, extent)) {
      for (Value& input : call.inputs) input = as_node(input);
      return emit(std::move(call));
    }
    const Scope evaluate(eager_builder());
    const Values results = emit(std::move(call));
    for (const Value& result : results) {
      Access& access = result.tensor().storage()->access;
      if (access != Access::frozen) access = Access::frozen;  // New, so nobody else has it.
    }
    return results;
  });
}

}  // namespace alnico
