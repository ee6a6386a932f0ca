#include <ranges>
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
    node.for_each_symbol([&](const Dim& symbol) {
      if (!available.contains(symbol)) {
        fail(ErrorKind::value, node.op->name, " needs the size ", symbol, ", which no input has");
      }
    });
  }
}

// The last assignment to a variable that takes effect, or -1.
ValueId final_assignment(const Graph& graph, const Graph::State& state,
                         const std::vector<int>& uses) {
  for (ValueId id : state.assignments | std::views::reverse) {
    if (graph.kind() != Graph::Kind::plain || uses[id] > 0) return id;
  }
  return -1;
}

}  // namespace

Function extract(Graph& graph, const Values& inputs, const Values& outputs) {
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

  const auto is_given = [&](ValueId id) { return !!rewriter[id]; };
  std::vector<int> uses = graph.use_counts(wanted, is_given);
  std::vector<ValueId> assignments;
  for (const Graph::State& state : graph.states()) {
    assignments.push_back(final_assignment(graph, state, uses));
    if (assignments.back() >= 0) wanted.push_back(assignments.back());
  }
  uses = graph.use_counts(wanted, is_given);
  Function function{part};
  for (size_t i = 0; i < assignments.size(); ++i) {
    const auto& [variable, initial, _] = graph.states()[i];
    if (assignments[i] >= 0) function.assigned.push_back(function.variables.size());
    if (assignments[i] < 0 && uses[initial] == 0) continue;
    function.variables.push_back(variable);
    const Value value = part->placeholder(variable->type());
    part->inputs.push_back(value.id());
    if (!rewriter[initial]) rewriter[initial] = value;
  }

  const auto rule = [&](Rewriter&, const Node& node) {
    if (node.is(ops::depends)) return Values{rewriter[node.inputs[0]]};
    if (node.is(ops::placeholder)) {
      const std::string name = graph.name(node.result());
      fail(ErrorKind::value, "the outputs need the placeholder ",
           name.empty() ? "" : cat("'", name, "' "), "of type ", graph.type(node.result()),
           ", which is missing from the inputs");
    }
    return Values();
  };
  for (const Value& output : rewriter.run(wanted, rule))
    part->outputs.push_back(part->adopt(output).id());
  check_sizes(*part);
  return function;
}

}  // namespace alnico
