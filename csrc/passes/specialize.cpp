// Every new set of sizes waits for this, so it substitutes, simplifies, folds and expands in one
// replay. A node that it replaces stays behind, dead.
#include "ir/builtin.h"
#include "ops/control.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/simplify.h"

namespace alnico {
namespace {

class Specializer {
 public:
  Specializer(const Backend& backend, const CompileOptions& options)
      : backend_(backend), options_(options) {}

  Values rule(Rewriter& rewriter, const Node& node) {
    if (node.is(ops::constant)) return {};
    const auto place = [&](Call call) { return this->place(std::move(call)); };
    return optimizes() ? simplifier_(rewriter.translate(node), place)
                       : place(rewriter.translate(node));
  }

 private:
  bool optimizes() const { return options_.optimization_level > 0; }

  // Emitting comes first, because the shape rule must see the sizes.
  Values place(Call call) {
    const Values results = emit(std::move(call));
    Graph& graph = *results[0].graph();
    const Node& node = graph.producer(results[0].id());
    if (Values folded = optimizes() ? fold_small(graph, node) : Values(); !folded.empty()) {
      for (Value& value : folded) value = graph.adopt(value);
      return folded;
    }
    if (node.op->view || node.is_control()) return results;
    const Call placed = graph.call(node);
    const bool stays = is_runnable(placed) ||
                       (options_.device != Device() && !why_foreign(graph, node, backend_).empty());
    return stays ? results : expanded(graph, placed, results);
  }

  bool is_runnable(const Call& call) const {
    return (optimizes() || !call.op->decompose) && backend_.supports(call);
  }

  // A decomposition goes into a graph of its own, so that its nodes can be placed in their turn.
  Values expanded(Graph& graph, const Call& call, const Values& results) {
    const auto parts = std::make_shared<Graph>();
    Call inner = call;
    for (int i = 0; i < call.inputs.size(); ++i) {
      const Tensor* constant = graph.constant(call[i].id());
      inner.inputs[i] = constant ? parts->adopt(*constant) : parts->placeholder(call[i].type());
    }
    Types types;
    for (const Value& result : results) types.push_back(result.type());
    try {
      {
        const Scope inside(*parts);
        for (const Value& value : expand(inner, types))
          parts->outputs.push_back(parts->adopt(value).id());
      }
      Rewriter rewriter(*parts, graph);
      for (int i = 0; i < call.inputs.size(); ++i) rewriter[inner[i].id()] = call[i];
      return rewriter.run(parts->outputs,
                          [&](Rewriter& own, const Node& node) { return rule(own, node); });
    } catch (Error& error) {
      error.add_context(call.op->name);
      throw;
    }
  }

  const Backend& backend_;
  const CompileOptions& options_;
  Simplifier simplifier_;
};

void check_assumptions(const Graph& graph, Bindings sizes) {
  for (const Node& node : graph.nodes()) {
    if (node.is(ops::assume) && sizes.substitute(node.attrs["condition"].dim()) == 0)
      fail(ErrorKind::value, node.attrs["message"].text());
  }
}

}  // namespace

GraphPtr specialize(const Graph& graph, const Bindings& sizes, const Backend& backend,
                    const CompileOptions& options) {
  Specializer specializer(backend, options);
  const auto rule = [&](Rewriter& own, const Node& node) { return specializer.rule(own, node); };
  try {
    return rewrite(graph, rule, sizes);
  } catch (const Error&) {
    // A wrong guess may break a node that comes before its check, and it is the cause to report.
    check_assumptions(graph, sizes);
    throw;
  }
}

}  // namespace alnico
