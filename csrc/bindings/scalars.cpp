// A tensor's elements as Python numbers.
#include "bindings/exchange.h"
#include "bindings/tensor.h"
#include "core/element.h"

namespace alnico::python {
namespace {

py::object only_element(py::handle self, std::string_view purpose,
                        decltype(visible) read = visible) {
  const Tensor tensor = read(value_of(self), purpose);
  if (tensor.size() != 1) {
    fail(ErrorKind::value, "a tensor of shape ", tensor.shape(),
         " does not hold one element, so you cannot ", purpose);
  }
  return visit_dtype(tensor.dtype(), [&]<class T>() -> py::object {
    const T element = *on_host(tensor).data<T>();
    if constexpr (Complex<T>) {
      return checked(PyComplex_FromDoubles(element.real(), element.imag()));
    } else if constexpr (Half<T>) {
      return py::float_(static_cast<float>(element));
    } else {
      return py::cast(element);
    }
  });
}

constexpr std::string_view kToNumber = "convert it to a Python number";

py::object item(py::handle self) { return only_element(self, kToNumber, concrete); }

int to_bool(PyObject* self) {
  return guarded<int>([&] {
    const bool is_traced = value_of(self).is_traced();
    const auto purpose = is_traced
                             ? "branch on it in Python; use al.cond, or al.where to choose elements"
                             : "take its truth; use al.any or al.all";
    return PyObject_IsTrue(only_element(self, purpose).ptr());
  });
}

template <PyObject* (*convert)(PyObject*), decltype(visible) read>
PyObject* to_number(PyObject* self) {
  return guarded([&] { return checked(convert(only_element(self, kToNumber, read).ptr())); });
}

PyObject* to_index(PyObject* self) {
  return guarded([&] {
    const Value& x = value_of(self);
    if (x.rank() != 0 || !is_kind(x.dtype(), kInteger)) {
      fail(ErrorKind::type, "expected an integer, got a tensor of type ", x.type());
    }
    return only_element(
        self, "use it as a size or a slice's bound; index with it, or with it plus al.arange");
  });
}

}  // namespace

std::vector<PyType_Slot> scalar_slots() {
  return {slot(Py_nb_bool, to_bool), slot(Py_nb_int, to_number<PyNumber_Long, visible>),
          slot(Py_nb_float, to_number<PyNumber_Float, concrete>), slot(Py_nb_index, to_index)};
}

void bind_scalars() {
  define_method("item", item, "The only element, as a Python number.");
  define_method(
      "tolist",
      [](py::handle self) {
        return to_numpy(concrete(value_of(self), "list them")).attr("tolist")();
      },
      "The elements as nested lists of Python numbers.");
  define_method("__complex__", [](py::handle self) {
    return py::module_::import("builtins").attr("complex")(item(self));
  });
  define_method("__format__", [](py::handle self, const py::str& format) {
    return py::len(format) == 0
               ? py::object(py::str(self))
               : checked(PyObject_Format(only_element(self, kToNumber).ptr(), format.ptr()));
  });
}

}  // namespace alnico::python
