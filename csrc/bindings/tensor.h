// The Tensor type. It is made with the C API, because pybind11's instances cost as much as a small
// operation does.
#pragma once

#include "bindings/bindings.h"
#include "runtime/reference.h"

namespace alnico::python {

py::handle tensor_type();
inline bool is_tensor(py::handle object) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(tensor_type().ptr()));
}

Reference& reference_of(py::handle self);
inline const Value& value_of(py::handle self) { return reference_of(self).value(); }

// A new Tensor object. A variable gives what it holds here.
py::object wrap(Value value);
// A new object of a subclass, which refers to the variable itself.
py::object wrap_as(py::handle type, std::shared_ptr<Variable> variable);
// A new Tensor object for the result of an operation on `source`, of which it may be a view.
py::object wrap_derived(Value value, py::handle source);

// The elements of a value. Fails for a traced one, saying that the caller cannot `purpose`.
Tensor concrete(const Value& value, std::string_view purpose);
// The same for a purpose that needs no derivative, such as a branch, and so is allowed under
// `grad`.
Tensor visible(const Value& value, std::string_view purpose);

// The tensor, or a copy of it.
Tensor on_host(const Tensor& tensor);

Shape byte_strides(const Tensor& tensor);

template <class T>
PyType_Slot slot(int id, T* pointer) {
  return {id, (void*)pointer};
}

// The other parts of the type, each in the file of its name.
std::vector<PyType_Slot> operator_slots();
std::vector<PyType_Slot> subscript_slots();
std::vector<PyType_Slot> scalar_slots();
void bind_scalars();
void bind_storage(py::module_& module);

template <class Function, class... Extra>
void define_method(const char* name, Function function, const Extra&... extra) {
  tensor_type().attr(name) =
      py::cpp_function(function, py::name(name), py::is_method(tensor_type()), extra...);
}

}  // namespace alnico::python
