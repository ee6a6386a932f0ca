// Element types as Python objects, one for each.
#include "bindings/bindings.h"

namespace alnico::python {
namespace {

struct DTypeObject {
  DType dtype;
};

py::handle dtype_objects[kDTypeCount];

// As in NumPy, a type equals whatever names it.
bool equals(const DTypeObject& self, py::handle other) try {
  if (py::isinstance<DTypeObject>(other)) return other.is(to_python(self.dtype));
  return to_dtype(other) == self.dtype;
} catch (const std::exception&) {
  return false;
}

}  // namespace

py::object to_python(DType dtype) {
  return py::reinterpret_borrow<py::object>(dtype_objects[static_cast<int>(dtype)]);
}

DType to_dtype(py::handle object) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (object.is(dtype_objects[i])) return static_cast<DType>(i);
  }
  if (py::isinstance<py::str>(object)) return parse_dtype(object.cast<std::string>());
  if (object.ptr() == reinterpret_cast<PyObject*>(&PyFloat_Type)) return DType::float32;
  if (object.ptr() == reinterpret_cast<PyObject*>(&PyComplex_Type)) return DType::complex64;
  const py::object numpy_dtype = py::module_::import("numpy").attr("dtype");
  if (!PyType_Check(object.ptr()) && !py::isinstance(object, numpy_dtype)) {
    fail(ErrorKind::type, "expected a dtype, got ", type_name(object));
  }
  return to_dtype(numpy_dtype(object).attr("name"));
}

void bind_dtype(py::module_& module) {
  const auto name = [](const DTypeObject& self) { return to_string(self.dtype); };
  py::class_<DTypeObject>(module, "DType", "The type of a tensor's elements.", py::is_final(),
                          without_constructor())
      .def_property_readonly("name", name, "The name, which is also NumPy's.")
      .def_property_readonly(
          "itemsize", [](const DTypeObject& self) { return size_of(self.dtype); },
          "Bytes per element.")
      .def_property_readonly(
          "dtype",
          [](const DTypeObject& self) {
            return py::module_::import("numpy").attr("dtype")(to_string(self.dtype));
          },
          "NumPy's type of this name, through which NumPy accepts this one.")
      .def("__eq__", equals)
      .def("__hash__", [](const DTypeObject& self) { return static_cast<int>(self.dtype); })
      .def("__str__", name)
      .def("__repr__", [](const DTypeObject& self) { return cat("alnico.", self.dtype); })
      .def("__reduce__", name)  // Pickles as the global of that name.
      .attr("__module__") = "alnico";
  for (int i = 0; i < kDTypeCount; ++i) {
    dtype_objects[i] = py::cast(DTypeObject{static_cast<DType>(i)}).release();
  }
  module.def("dtype", [](py::handle object) { return to_python(to_dtype(object)); });
  module.def("promote", [](py::handle a, py::handle b) {
    return to_python(promote(to_dtype(a), to_dtype(b)));
  });
  module.def("promote_literal", [](py::handle tensor, py::handle literal) {
    return to_python(promote_literal(to_dtype(tensor), to_dtype(literal)));
  });
}

}  // namespace alnico::python
