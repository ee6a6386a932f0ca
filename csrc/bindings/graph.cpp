// Graphs. The Python class of the same name wraps this one.
#include <pybind11/stl.h>

#include "bindings/arguments.h"
#include "bindings/tensor.h"
#include "ir/origin.h"
#include "runtime/executable.h"

namespace alnico::python {
namespace {

// The graphs of this thread's open `with` blocks, innermost last.
thread_local std::vector<std::shared_ptr<Graph>> open_graphs;

py::handle package_folder;  // With a separator at its end.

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

Function extract_part(Graph& graph, const py::iterable& inputs, const py::iterable& outputs) {
  Values sources, results;
  for (py::handle output : outputs) results.push_back(Arguments().operand(output));
  for (py::handle input : inputs) sources.push_back(reference_of(input).original());
  return extract(graph, sources, results);
}

// The innermost line of Python that lies outside the package.
std::string callers_line() {
  if (!Py_IsInitialized() || !PyGILState_Check()) return {};
  auto frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (frame) {
    auto* raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
    PyCodeObject* code = PyFrame_GetCode(raw);
    const py::object owner = checked(reinterpret_cast<PyObject*>(code));
    if (!PyUnicode_Tailmatch(code->co_filename, package_folder.ptr(), 0, PY_SSIZE_T_MAX, -1)) {
      const py::bytes file = checked(PyUnicode_EncodeFSDefault(code->co_filename));
      return cat(std::string_view(file), ":", PyFrame_GetLineNumber(raw));
    }
    frame = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
  }
  return {};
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
      .def("is_plain", [](const Graph& self) { return self.kind() == Graph::Kind::plain; })
      .def("enter", enter)
      .def("leave", leave)
      .def("placeholder", placeholder)
      .def("constant",
           [](Graph& self, py::handle x) { return wrap(self.adopt(Arguments().operand(x))); })
      .def("value_id",
           [](Graph& self, py::handle x) { return self.adopt(Arguments().operand(x)).id(); })
      .def("original_id",
           [](Graph& self, py::handle x) { return self.adopt(reference_of(x).original()).id(); })
      .def("extract", extract_part);
  py::class_<Function>(module, "Function", without_constructor());
  module.def("locate_callers", [](py::str folder) {
    package_folder = folder.release();
    set_locator(callers_line);
  });
  module.def("current_graph", [] { return open_graphs.empty() ? nullptr : open_graphs.back(); });
}

}  // namespace alnico::python
