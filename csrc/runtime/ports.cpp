#include "runtime/ports.h"

#include <set>

namespace alnico {
namespace {

Ports describe(const Graph& graph, std::span<const ValueId> ids, std::vector<std::string> names,
               std::string_view role) {
  if (!names.empty() && names.size() != ids.size()) {
    fail(ErrorKind::value, "expected ", ids.size(), " ", role, " names, got ", names.size());
  }
  names.resize(ids.size());
  Ports ports;
  std::unordered_map<std::string, int> seen;
  for (size_t i = 0; i < ids.size(); ++i) {
    ports.push_back({names[i].empty() ? cat(role, i) : names[i], graph.type(ids[i])});
    if (seen[ports.back().name]++)
      fail(ErrorKind::value, "two ", role, "s are named '", ports.back().name, "'");
  }
  return ports;
}

}  // namespace

std::string list_names(const Ports& ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(cat("'", port.name, "'"));
  return names.empty() ? "none" : join(names);
}

void check_count(const Ports& ports, size_t count) {
  if (count > ports.size()) {
    fail(ErrorKind::type, "expected ", ports.size(), " inputs (", list_names(ports), "), got ",
         count);
  }
  if (count < ports.size()) {
    fail(ErrorKind::type, "missing input ", list_names({ports.begin() + count, ports.end()}));
  }
}

Ports describe_inputs(const Function& function) {
  const Graph& graph = *function.graph;
  const auto ids = std::span(graph.inputs).first(function.input_count());
  std::vector<std::string> names;
  for (ValueId id : ids) names.push_back(graph.name(id));
  return describe(graph, ids, std::move(names), "input");
}

Ports describe_outputs(const Function& function, std::vector<std::string> names) {
  const Graph& graph = *function.graph;
  return describe(graph, std::span(graph.outputs).first(function.output_count()), std::move(names),
                  "output");
}

Ports describe_variables(const Function& function) {
  std::set<std::string> taken, given;
  for (const auto& variable : function.variables) taken.insert(variable->name);

  Ports ports;
  for (const auto& variable : function.variables) {
    const std::string stem =
        variable->name.empty() ? cat("variable", ports.size()) : variable->name;
    std::string name = stem;
    const auto is_free = [&] {
      return !given.contains(name) && (name == variable->name || !taken.contains(name));
    };
    for (int suffix = 1; !is_free(); ++suffix) name = cat(stem, ".", suffix);
    ports.push_back({*given.insert(name).first, variable->type()});
  }
  return ports;
}

void for_output(const Port& port, FunctionRef<void()> check) try { check(); } catch (Error& error) {
  error.add_context(cat("output '", port.name, "'"));
  throw;
}

Bindings bind_sizes(const Ports& inputs, std::span<const Type> given) {
  Bindings sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [name, wanted] = inputs[i];
    const auto refuse = [&](ErrorKind kind, const auto&... reason) {
      fail(kind, "input '", name, "': expected ", reason...);
    };
    const Dims& shape = given[i].shape;
    if (given[i].dtype != wanted.dtype)
      refuse(ErrorKind::type, wanted.dtype, ", got ", given[i].dtype);
    if (shape.size() != wanted.rank())
      refuse(ErrorKind::value, "shape ", wanted.shape, ", got ", shape);
    for (int axis = 0; axis < shape.size(); ++axis) {
      const Dim& size = wanted.shape[axis];
      const Dim* bound = size.known() ? &size : sizes.find(size);
      if (bound ? surely_differ(*bound, shape[axis]) : surely_less(shape[axis], 0)) {
        if (!bound || size.known())
          refuse(ErrorKind::value, "shape ", wanted.shape, ", got ", shape);
        refuse(ErrorKind::value, "shape ", wanted.shape, " with ", size, " = ", *bound, ", got ",
               shape, "; sizes that may differ need different names (for an ONNX model, give ",
               "those in shapes=, or use alnico.onnx.InferenceSession)");
      }
      if (!bound) sizes.bind(size, shape[axis]);
    }
  }
  return sizes;
}

Bindings bind_sizes(const Ports& inputs, std::span<const Shape> shapes) {
  check_count(inputs, shapes.size());
  std::vector<Type> types;
  for (size_t i = 0; i < shapes.size(); ++i)
    types.push_back({inputs[i].type.dtype, to_dims(shapes[i])});
  return bind_sizes(inputs, types);
}

Bindings bind_sizes(const Ports& inputs, std::span<const Tensor> tensors) {
  check_count(inputs, tensors.size());
  SmallVector<Type, 4> types;
  for (const Tensor& input : tensors) {
    if (!input) fail(ErrorKind::type, "missing input '", inputs[types.size()].name, "'");
    types.push_back({input.dtype(), to_dims(input.shape())});
  }
  return bind_sizes(inputs, types);
}

}  // namespace alnico
