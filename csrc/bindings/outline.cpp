// The nodes of a graph as plain data, for pictures and listings.
#include <pybind11/stl.h>

#include "bindings/bindings.h"
#include "runtime/executable.h"

namespace alnico::python {
namespace {

// Each node's operation, name, first result's type, and the positions of the nodes that it reads.
// Then the positions of the nodes that give the outputs.
py::tuple outline(const Graph& graph) {
  const auto producers = [&](std::span<const ValueId> ids) {
    std::vector<int> positions;
    for (ValueId id : ids) positions.push_back(graph.producer_index(id));
    return positions;
  };
  py::list nodes;
  for (const Node& node : graph.nodes()) {
    const bool has_result = !node.results.empty();
    nodes.append(py::make_tuple(node.op->name, has_result ? graph.name(node.result()) : "",
                                has_result ? to_string(graph.type(node.result())) : "",
                                producers(node.inputs)));
  }
  return py::make_tuple(nodes, producers(graph.outputs));
}

}  // namespace

void bind_outline(py::module_& module) {
  module.def("outline", outline);
  module.def("outline", [](const Executable& self) { return outline(*self.original().graph); });
}

}  // namespace alnico::python
