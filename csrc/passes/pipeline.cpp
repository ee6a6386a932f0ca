#include "ir/builtin.h"
#include "ir/print.h"
#include "passes/calls.h"
#include "passes/hoist_picks.h"
#include "passes/nan_checks.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace alnico {

bool can_expand(const Call& call) {
  return call.op->decompose || std::ranges::any_of(call.inputs, is_half, &Value::dtype);
}

std::string_view why_foreign(const Graph& graph, const Node& node, const Backend& backend) {
  if (node.is_control() || node.is(ops::constant) || node.is(ops::placeholder)) return {};
  const Call call = graph.call(node);
  Types results;
  for (ValueId id : node.results) results.push_back(graph.type(id));
  if (const std::string_view reason = backend.refusal(call, results); !reason.empty())
    return reason;
  const bool runs = node.op->view || can_expand(call) || backend.supports(call);
  return runs ? "" : "the device has no kernel for it";
}

bool interrupts_program(const Graph& graph, const Node& node, const Backend& backend,
                        const CompileOptions& options) {
  if (options.device == Device()) return node.is_control();
  if (!node.is_control()) return !why_foreign(graph, node, backend).empty();
  return options.optimization_level == 0 || !backend.supports(graph.call(node));
}

GraphPtr optimize(GraphPtr graph, const Backend& backend, const CompileOptions& options) {
  dump_graph("given", *graph);
  graph = inline_calls(*graph);
  if (are_nan_checks_on()) graph = add_nan_checks(*graph);
  if (options.optimization_level == 0) return graph;
  graph = fold_constants(*graph, Folding::small);
  graph = simplify(*graph);
  graph = recognize_layers(*graph);
  graph = recognize_attention(*graph, backend);
  graph = fold_into_convolutions(*graph);
  graph = hoist_picks(*graph);
  if (options.precision >= Precision::float16)
    graph = narrow_products(
        *graph, options.precision == Precision::float16 ? DType::float16 : DType::bfloat16);
  if (options.precision == Precision::fast) graph = round_activations(*graph);
  dump_graph("rewritten", *graph);
  graph = backend.prepare(*graph, options);
  // Weights are folded last, one after another, so that their intermediate forms never coexist.
  graph = fold_constants(*graph, Folding::weights);
  dump_graph("prepared", *graph);
  return graph;
}

}  // namespace alnico
