#include "ir/builtin.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace alnico {

GraphPtr optimize(GraphPtr graph, const Backend& backend, int level) {
  if (level == 0) return graph;
  graph = fold_constants(*graph, Folding::small);
  graph = simplify(*graph);
  graph = recognize_layers(*graph);
  graph = recognize_attention(*graph);
  graph = fold_into_convolutions(*graph);
  graph = backend.prepare(*graph);
  // Weights are folded last, one after another, so that their intermediate forms never coexist.
  return fold_constants(*graph, Folding::weights);
}

GraphPtr specialize(const Graph& graph, const Bindings& sizes, const Backend& backend, int level) {
  const auto is_runnable = [&](const Graph& owner, const Node& node) {
    if (node.op->view || node.is_control() || node.is(ops::constant) || node.is(ops::placeholder))
      return true;
    return (level > 0 || !node.op->decompose) && backend.supports(owner.call(node));
  };
  GraphPtr result = substitute(graph, sizes);
  // A decomposition may itself hold composites.
  while (!std::ranges::all_of(result->nodes(),
                              [&](const Node& node) { return is_runnable(*result, node); })) {
    result = rewrite(*result, [&](Rewriter& rewriter, const Node& node) {
      if (is_runnable(*result, node)) return Values();
      return expand(rewriter, node);
    });
  }
  return level == 0 ? result : simplify(*fold_constants(*result, Folding::small));
}

}  // namespace alnico
