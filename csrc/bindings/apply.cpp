// Emits operations by name. This is the eager hot path, so it bypasses pybind11's dispatch.
#include "bindings/arguments.h"
#include "bindings/tensor.h"

namespace alnico::python {
namespace {

std::string_view text_of(py::handle object) {
  Py_ssize_t length = 0;
  const char* text = PyUnicode_AsUTF8AndSize(object.ptr(), &length);
  if (!text) throw py::error_already_set();
  return {text, static_cast<size_t>(length)};
}

// `operands` are followed by one value for each of `keywords`, which may be null.
py::object apply(const Op& op, std::span<PyObject* const> operands, PyObject* keywords) {
  Arguments arguments;
  Call call{&op, {}};
  try {
    for (PyObject* operand : operands) call.inputs.push_back(arguments.operand(operand));
    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); ++i) {
      const AttrSpec& spec = op.attribute(text_of(PyTuple_GET_ITEM(keywords, i)));
      call.attrs.set(spec.name, arguments.attribute(spec, operands.data()[operands.size() + i]));
    }
  } catch (Error& error) {
    error.add_context(op.name);
    throw;
  }
  const Values results = arguments.run([&] { return emit(std::move(call)); });
  const auto wrap_result = [&](const Value& result) {
    return operands.empty() ? wrap(result) : wrap_derived(result, operands[0]);
  };
  return results.size() == 1 ? wrap_result(results[0]) : to_tuple(results, wrap_result);
}

PyObject* apply_by_name(PyObject*, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  return guarded([&] {
    if (count == 0) fail(ErrorKind::type, "expected the name of an operation");
    return apply(find_op(text_of(args[0])), {args + 1, args + count}, keywords);
  });
}

}  // namespace

py::object apply_operator(const Op& op, py::handle a, py::handle b) {
  Arguments arguments;
  Call call{&op, {}};
  for (py::handle operand : {a, b}) {
    if (!call.inputs.emplace_back(arguments.try_operand(operand))) {
      return not_implemented();
    }
  }
  return wrap(std::move(arguments.run([&] { return emit(std::move(call)); })[0]));
}

void bind_apply(py::module_& module) {
  static PyMethodDef methods[] = {
      {"apply", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(apply_by_name)),
       METH_FASTCALL | METH_KEYWORDS, "Emits a public operation by name."},
      {}};
  if (PyModule_AddFunctions(module.ptr(), methods) < 0) throw py::error_already_set();
}

}  // namespace alnico::python
