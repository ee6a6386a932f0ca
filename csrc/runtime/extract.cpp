#include <unordered_set>

#include "ir/builtin.h"
#include "passes/rewriter.h"
#include "runtime/executable.h"

namespace alnico {
namespace {

// Every size that a node needs must be one of an input, or come from a dynamic node.
void check_sizes(const Graph& graph) {
  std::unordered_set<Dim, DimHash> available;
  for (const Node& node : graph.nodes()) {
    if (node.is(ops::placeholder) || node.op->dynamic) {
      for (ValueId id : node.results)
        available.insert(graph.type(id).shape.begin(), graph.type(id).shape.end());
    }
    node.attrs.for_each_symbol([&](const Dim& symbol) {
      if (!available.contains(symbol)) {
        fail(ErrorKind::value, node.op->name, " needs the size ", symbol, ", which no input has");
      }
    });
  }
}

}  // namespace

GraphPtr extract(Graph& graph, const Values& inputs, const Values& outputs) {
  std::vector<ValueId> wanted;
  for (const Value& output : outputs) wanted.push_back(graph.adopt(output).id());
  const auto part = std::make_shared<Graph>();
  Rewriter rewriter(graph, *part);
  for (const Value& input : inputs) {
    const size_t index = part->inputs.size();
    if (input.graph().get() != &graph)
      fail(ErrorKind::value, "input ", index, " is not a value of this graph");
    if (rewriter[input.id()]) fail(ErrorKind::value, "input ", index, " repeats an earlier input");
    Type type = input.type();
    for (Dim& size : type.shape) {
      if (!size.known() && !size.is_symbol()) size = Dim::fresh();
    }
    rewriter[input.id()] = part->placeholder(type, graph.name(input.id()));
    part->inputs.push_back(rewriter[input.id()].id());
  }
  const auto refuse_placeholders = [&](Rewriter&, const Node& node) {
    if (node.is(ops::placeholder)) {
      const std::string name = graph.name(node.result());
      fail(ErrorKind::value, "the outputs need the placeholder ",
           name.empty() ? "" : cat("'", name, "' "), "of type ", graph.type(node.result()),
           ", which is missing from the inputs");
    }
    return Values();
  };
  for (const Value& output : rewriter.run(wanted, refuse_placeholders))
    part->outputs.push_back(part->adopt(output).id());
  check_sizes(*part);
  return part;
}

}  // namespace alnico
