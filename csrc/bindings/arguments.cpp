#include "bindings/arguments.h"

#include <complex>

#include "bindings/exchange.h"
#include "bindings/tensor.h"

namespace alnico::python {

bool is_array(py::handle object) { return is_tensor(object) || is_numpy_array(object); }

void Arguments::note(const std::shared_ptr<Graph>& graph) {
  if (Builder* scope = current_scope(); scope && scope->is_region()) {
    graph_ = static_cast<Graph*>(scope)->shared_from_this();
    return;
  }
  if (graph_ && graph_ != graph) fail(ErrorKind::value, "the arguments belong to different graphs");
  graph_ = graph;
}

Value Arguments::note(Value value) {
  if (value.is_traced()) {
    note(value.graph());
  } else if (value.variable()) {
    work_ = std::max(work_, 1.0) * static_cast<double>(product(value.shape()).value() + 1);
    has_home_ |= !value.variable()->home.expired();
  } else {
    work_ = std::max(work_, 1.0) * static_cast<double>(value.tensor().size() + 1);
  }
  has_inexact_type_ |= is_kind(value.dtype(), kInexact);
  return value;
}

Dim Arguments::size(py::handle object) {
  if (!PyLong_Check(object.ptr()) && py::isinstance<Size>(object)) {
    const Size& unknown = object.cast<const Size&>();
    note(unknown.graph);
    return unknown.dim;
  }
  if (!PyIndex_Check(object.ptr()))
    fail(ErrorKind::type, "expected an integer, got ", type_name(object));
  const Py_ssize_t number = PyNumber_AsSsize_t(object.ptr(), nullptr);
  if (number == -1 && PyErr_Occurred()) throw py::error_already_set();
  return number;
}

Dims Arguments::sizes(py::handle object) {
  const bool is_scalar = is_array(object)
                             ? object.attr("ndim").cast<int>() == 0
                             : !PySequence_Check(object.ptr()) || PyUnicode_Check(object.ptr());
  if (is_scalar) return {size(object)};
  if (py::len(object) > kMaxSizes) fail(ErrorKind::value, py::len(object), " sizes are too many");
  Dims dims;
  for (py::handle item : object) dims.push_back(size(item));
  return dims;
}

Attr Arguments::attribute(const AttrSpec& spec, py::handle object) {
  using enum Attr::Kind;
  if (object.is_none()) return {};
  try {
    switch (spec.kind) {
      case flag: return static_cast<bool>(py::bool_(py::reinterpret_borrow<py::object>(object)));
      case Attr::Kind::integer: return size(object);
      case integers: return sizes(object);
      case real:
        if (!PyNumber_Check(object.ptr())) break;
        return checked(PyNumber_Float(object.ptr())).cast<double>();
      case text:
      case enumeration:
        if (!py::isinstance<py::str>(object)) break;
        return object.cast<std::string>();
      case dtype: {
        const DType type = to_dtype(object);
        has_inexact_type_ |= is_kind(type, kInexact);
        return type;
      }
      case tensor: return concrete(operand(object), "use it as a constant");
      case none: break;
    }
    fail(ErrorKind::type, "expected ", spec.kind, ", got ", type_name(object));
  } catch (Error& error) {
    error.add_context(spec.name);
    throw;
  }
}

Value Arguments::integer(py::handle object) {
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow == 0) return number;
  const uint64_t wide = PyLong_AsUnsignedLongLong(object.ptr());
  if (!PyErr_Occurred()) return Value::literal(DType::uint64, &wide);
  PyErr_Clear();
  has_huge_integer_ = true;
  return checked(PyNumber_Float(object.ptr())).cast<double>();
}

Value Arguments::try_operand(py::handle object) {
  PyObject* const raw = object.ptr();
  if (is_tensor(object)) return note(value_of(object));
  if (PyFloat_CheckExact(raw)) return PyFloat_AS_DOUBLE(raw);
  if (PyBool_Check(raw)) return raw == Py_True;
  if (PyLong_Check(raw)) return integer(object);
  if (is_numpy_array(object) || is_numpy_scalar(object)) return note(from_numpy(object));
  if (PyFloat_Check(raw)) return PyFloat_AS_DOUBLE(raw);
  if (PyComplex_Check(raw)) {
    const std::complex<double> number(PyComplex_RealAsDouble(raw), PyComplex_ImagAsDouble(raw));
    return Value::literal(DType::complex128, &number);
  }
  if (py::isinstance<Size>(object)) return size(object);
  if (py::hasattr(object, "__dlpack__")) return note(with_plain_bools(from_dlpack(object)));
  return {};
}

Value Arguments::operand(py::handle object) {
  Value value = try_operand(object);
  if (!value)
    fail(ErrorKind::type, "expected a tensor, an array or a number, got ", type_name(object),
         PyList_Check(object.ptr()) ? "; convert it with al.asarray" : "");
  return value;
}

}  // namespace alnico::python
