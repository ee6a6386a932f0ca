// Reading a graph backwards from a value, to match patterns.
#pragma once

#include "ir/graph.h"

namespace alnico {

// Looking is far quicker than a replay that finds nothing to change.
inline bool contains(const Graph& graph, const Op& op) {
  return std::ranges::find(graph.nodes(), &op, &Node::op) != graph.nodes().end();
}

// A value of a graph, and the node that produces it.
struct Match {
  const Graph* graph;
  ValueId id;

  static Match of(const Value& traced) { return {traced.graph().get(), traced.id()}; }

  const Node& node() const { return graph->producer(id); }
  const Type& type() const { return graph->type(id); }
  bool is(const Op& op) const { return node().is(op); }
  const Attr& attr(std::string_view name) const { return node().attrs[name]; }
  Match operator[](int input) const { return {graph, node().inputs[input]}; }
  bool operator==(const Match&) const = default;

  // The value of a real constant with one element.
  std::optional<double> scalar() const {
    const Tensor* tensor = graph->constant(id);
    if (!tensor || tensor->size() != 1 || is_kind(tensor->dtype(), kComplex)) return std::nullopt;
    return tensor->item();
  }

  // For a commutative `op`: the first result of `test(a, b)` that is set, over both orders.
  template <class Test>
  auto either(const Op& op, Test test) const -> decltype(test(*this, *this)) {
    if (!is(op)) return {};
    if (auto found = test((*this)[0], (*this)[1])) return found;
    return test((*this)[1], (*this)[0]);
  }
};

}  // namespace alnico
