// Graphs and executables. The Python classes of the same names wrap these.
#include <pybind11/stl.h>

#include "bindings/arguments.h"
#include "bindings/tensor.h"
#include "runtime/executable.h"

namespace alnico::python {
namespace {

// The graphs of this thread's open `with` blocks, innermost last.
thread_local std::vector<std::shared_ptr<Graph>> open_graphs;

void enter(const std::shared_ptr<Graph>& graph) {
  open_graphs.push_back(graph);
  exchange_scope(graph.get());
}

// A generator can close its block after a later one was opened, so any of them may end.
void leave(const std::shared_ptr<Graph>& graph) {
  const auto found = std::find(open_graphs.rbegin(), open_graphs.rend(), graph);
  if (found != open_graphs.rend()) open_graphs.erase(std::next(found).base());
  exchange_scope(open_graphs.empty() ? nullptr : open_graphs.back().get());
}

py::object placeholder(Graph& graph, const py::iterable& shape, py::handle dtype,
                       std::string name) {
  Type type{to_dtype(dtype), {}};
  for (py::handle size : shape) {
    type.shape.push_back(size.is_none()                  ? Dim::fresh()
                         : py::isinstance<py::str>(size) ? Dim::named(size.cast<std::string>())
                                                         : Arguments().size(size));
  }
  return wrap(graph.placeholder(type, std::move(name)));
}

std::unique_ptr<Executable> compile(Graph& graph, const py::iterable& inputs,
                                    const py::iterable& outputs,
                                    std::vector<std::string> output_names, std::string_view device,
                                    int optimization_level, bool efficiency, bool verbose) {
  Values sources, results;
  for (py::handle output : outputs) results.push_back(Arguments().operand(output));
  for (py::handle input : inputs) sources.push_back(reference_of(input).original());
  Function part = extract(graph, sources, results);
  const CompileOptions options{parse_device(device), optimization_level, efficiency, verbose};
  const WithoutGil release;
  return std::make_unique<Executable>(std::move(part), options, std::move(output_names));
}

// An unknown size is its name or formula, or None if it has neither.
py::tuple describe(const Type& type) {
  const auto size = [](const Dim& dim) -> py::object {
    if (dim.known()) return py::int_(dim.value());
    return dim.is_symbol() ? py::cast(dim.name()) : py::str(to_string(dim));
  };
  return py::make_tuple(to_tuple(type.shape, size), to_python(type.dtype));
}

py::tuple describe_all(const std::vector<Type>& types) {
  return to_tuple(types, [](const Type& type) { return describe(type); });
}

py::tuple describe(const std::vector<Port>& ports) {
  return to_tuple(ports,
                  [](const Port& port) { return py::make_tuple(port.name, describe(port.type)); });
}

py::tuple describe(const Report& report) {
  const auto step = [](const StepReport& s) {
    return py::make_tuple(s.name, to_string(s.device), describe_all(s.inputs),
                          describe_all(s.results), s.flops, s.seconds);
  };
  return py::make_tuple(to_tuple(report.steps, step), report.arena_bytes, report.complete);
}

// The arguments of a call, in the order of the executable's inputs.
Values arrange(const Executable& executable, const py::tuple& positional, const py::dict& named) {
  const std::vector<Port>& ports = executable.inputs();
  if (positional.size() > ports.size()) {
    fail(ErrorKind::type, "expected ", ports.size(), " inputs, got ", positional.size());
  }
  Values values(ports.size());
  const auto set = [&](size_t index, py::handle object) {
    const Port& port = ports[index];
    try {
      if (values[index]) fail(ErrorKind::type, "given twice");
      Arguments arguments;
      Value& value = values[index] = arguments.operand(object);
      if (!value.is_literal()) return;
      value = arguments.run(
          [&] { return cast(value, promote_literal(port.type.dtype, value.dtype())); });
    } catch (Error& error) {
      error.add_context(cat("input '", port.name, "'"));
      throw;
    }
  };
  for (size_t i = 0; i < positional.size(); ++i) set(i, positional[i]);
  for (const auto [name, object] : named)
    set(executable.input_index(name.cast<std::string>()), object);
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!values[i])
      fail(ErrorKind::type, "missing input '", ports[i].name, "' of type ", ports[i].type);
  }
  return values;
}

py::tuple call(const Executable& executable, const py::tuple& positional, const py::dict& named) {
  const Values inputs = arrange(executable, positional, named);
  std::optional<WithoutGil> release;
  if (!current_scope() && std::ranges::none_of(inputs, &Value::is_traced)) release.emplace();
  const Values results = executable.call(inputs);
  release.reset();
  return to_tuple(results, wrap);
}

py::tuple profile(const Executable& executable, const py::tuple& positional, const py::dict& named,
                  int repeats) {
  Tensors inputs;
  for (const Value& input : arrange(executable, positional, named))
    inputs.push_back(concrete(input, "profile with it"));
  return describe(without_gil([&] { return executable.profile(inputs, repeats); }));
}

std::vector<Shape> to_shapes(const py::iterable& objects) {
  std::vector<Shape> shapes;
  for (py::handle object : objects) shapes.push_back(to_shape(Arguments().sizes(object)));
  return shapes;
}

}  // namespace

OpenGraph::OpenGraph(Graph* graph)
    : graph_(graph ? graph->shared_from_this() : nullptr), previous_(current_scope()) {
  enter(graph_);
}
OpenGraph::~OpenGraph() {
  leave(graph_);
  exchange_scope(previous_);
}

void bind_graph(py::module_& module) {
  py::class_<Graph, std::shared_ptr<Graph>>(module, "Graph")
      .def(py::init([](bool sequential) {
        return std::make_shared<Graph>(sequential ? Graph::Kind::sequential : Graph::Kind::plain);
      }))
      .def("enter", enter)
      .def("leave", leave)
      .def("placeholder", placeholder)
      .def("constant",
           [](Graph& self, py::handle x) { return wrap(self.adopt(Arguments().operand(x))); })
      .def("value_id",
           [](Graph& self, py::handle x) { return self.adopt(Arguments().operand(x)).id(); })
      .def("original_id",
           [](Graph& self, py::handle x) { return self.adopt(reference_of(x).original()).id(); })
      .def("compile", compile);
  module.def("current_graph", [] { return open_graphs.empty() ? nullptr : open_graphs.back(); });

  py::class_<Executable>(module, "Executable", without_constructor())
      .def("inputs", [](const Executable& self) { return describe(self.inputs()); })
      .def("outputs", [](const Executable& self) { return describe(self.outputs()); })
      .def("call", call)
      .def("profile", profile)
      .def("specialize",
           [](const Executable& self, const py::iterable& objects) {
             const std::vector<Shape> shapes = to_shapes(objects);
             return describe_all(without_gil([&] { return self.specialize(shapes); }));
           })
      .def("explain", [](const Executable& self, const py::iterable& objects) {
        const std::vector<Shape> shapes = to_shapes(objects);
        return describe(without_gil([&] { return self.explain(shapes); }));
      });
}

}  // namespace alnico::python
