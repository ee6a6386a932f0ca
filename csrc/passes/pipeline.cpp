#include "ir/builtin.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace alnico {

bool can_expand(const Call& call) {
  return call.op->decompose || std::ranges::any_of(call.inputs, is_half, &Value::dtype);
}

bool is_foreign(const Graph& graph, const Node& node, const Backend& backend) {
  if (node.op->view || node.op->decompose || node.is_control() || node.is(ops::constant) ||
      node.is(ops::placeholder))
    return false;
  const Call call = graph.call(node);
  return !can_expand(call) && !backend.supports(call);
}

GraphPtr optimize(GraphPtr graph, const Backend& backend, const CompileOptions& options) {
  if (options.optimization_level == 0) return graph;
  graph = fold_constants(*graph, Folding::small);
  graph = simplify(*graph);
  graph = recognize_layers(*graph);
  graph = recognize_attention(*graph, backend);
  graph = fold_into_convolutions(*graph);
  if (options.precision >= Precision::float16)
    graph = narrow_products(
        *graph, options.precision == Precision::float16 ? DType::float16 : DType::bfloat16);
  graph = backend.prepare(*graph, options);
  // Weights are folded last, one after another, so that their intermediate forms never coexist.
  return fold_constants(*graph, Folding::weights);
}

}  // namespace alnico
