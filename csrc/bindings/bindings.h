// What the parts of the Python module share.
#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

#include "ir/graph.h"

namespace alnico::python {

namespace py = pybind11;
using namespace py::literals;

void bind_dtype(py::module_& module);
void bind_size(py::module_& module);
void bind_tensor(py::module_& module);
void bind_exchange(py::module_& module);
void bind_host_calls(py::module_& module);
void bind_apply(py::module_& module);
void bind_outline(py::module_&);
void bind_graph(py::module_& module);
void bind_control(py::module_& module);
void bind_transforms(py::module_& module);
void bind_preview(py::module_& module);
void bind_safetensors(py::module_& module);
void bind_formats(py::module_& module);
void bind_executable(py::module_& module);
void bind_jit(py::module_& module);
void bind_jobs(py::module_& module);

inline std::string type_name(py::handle object) { return Py_TYPE(object.ptr())->tp_name; }

inline py::object not_implemented() {
  return py::reinterpret_borrow<py::object>(Py_NotImplemented);
}

// Takes a new reference from the C API, or throws the error that it set.
inline py::object checked(PyObject* result) {
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

// Releases the GIL while it exists.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // An exiting interpreter ends its daemon threads by unwinding them, which from a destructor
      // would abort the process. They wait for its end instead.
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_;
};

template <class Body>
auto without_gil(const Body& body) {
  const WithoutGil release;
  return body();
}

// Runs the body of a C API slot, which must not throw.
template <class Result = PyObject*, class Body>
Result guarded(const Body& body) {
  constexpr bool kIsObject = std::is_pointer_v<Result>;
  try {
    if constexpr (kIsObject) {
      return py::object(body()).release().ptr();
    } else {
      return body();
    }
  } catch (const std::exception&) {
    py::detail::try_translate_exceptions();
    if constexpr (kIsObject) {
      return nullptr;
    } else {
      return -1;
    }
  }
}

template <class Items, class Convert>
py::tuple to_tuple(const Items& items, const Convert& convert) {
  py::tuple tuple(items.size());
  for (size_t i = 0; i < tuple.size(); ++i) tuple[i] = convert(items[i]);
  return tuple;
}

// For classes whose instances only the module makes. Python could otherwise make an empty one.
inline py::custom_type_setup without_constructor() {
  return py::custom_type_setup(
      [](PyHeapTypeObject* type) { type->ht_type.tp_flags |= Py_TPFLAGS_DISALLOW_INSTANTIATION; });
}

// dtype.cpp
py::object to_python(DType dtype);
// Takes alnico's and NumPy's dtypes, their names, and bool, int, float and complex.
DType to_dtype(py::handle object);

// graph.cpp
// Makes a graph the scope while Python code runs, as a `with` block does. Null suspends tracing.
class OpenGraph {
 public:
  explicit OpenGraph(Graph* graph);
  OpenGraph(const OpenGraph&) = delete;
  ~OpenGraph();

 private:
  std::shared_ptr<Graph> graph_;
  Builder* previous_;
};

// size.cpp
// An unknown size, and the graph in which it means something.
struct Size {
  Dim dim;
  std::shared_ptr<Graph> graph;
};
py::object to_python(const Dim& dim, const std::shared_ptr<Graph>& graph);

}  // namespace alnico::python
