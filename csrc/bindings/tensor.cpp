#include "bindings/tensor.h"

#include <pybind11/stl.h>
#include <structmember.h>

#include "bindings/arguments.h"
#include "bindings/exchange.h"
#include "bindings/preview.h"
#include "core/device_memory.h"
#include "ops/shape.h"
#include "runtime/devices.h"
#include "runtime/transfer.h"

namespace alnico::python {
namespace {

struct TensorObject {
  PyObject base;
  PyObject* weak_references;
  Reference reference;
};

PyTypeObject* tensor_class = nullptr;

void deallocate(PyObject* self) {
  auto* object = reinterpret_cast<TensorObject*>(self);
  if (object->weak_references) PyObject_ClearWeakRefs(self);
  std::destroy_at(&object->reference);
  PyTypeObject* type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

template <py::object (*get)(py::handle)>
PyGetSetDef property(const char* name, const char* doc) {
  return {name, [](PyObject* self, void*) { return guarded([&] { return get(self); }); }, nullptr,
          doc, nullptr};
}

py::object get_dtype(py::handle self) { return to_python(value_of(self).dtype()); }
py::object get_ndim(py::handle self) { return py::int_(value_of(self).rank()); }

py::object get_shape(py::handle self) {
  const Value& x = value_of(self);
  return to_tuple(x.shape(), [&](const Dim& size) { return to_python(size, x.graph()); });
}

py::object get_size(py::handle self) {
  const Value& x = value_of(self);
  return to_python(product(x.shape()), x.graph());
}

py::object get_device(py::handle self) {
  const Value& x = value_of(self);
  return py::str(to_string(x.variable() ? x.variable()->read().device()
                           : x.tensor() ? x.tensor().device()
                                        : Device()));
}

py::object get_strides(py::handle self) {
  return to_tuple(byte_strides(concrete(value_of(self), "read its strides")), std::identity());
}

py::object get_matrix_transpose(py::handle self) {
  return wrap_derived(ops::matrix_transpose({value_of(self)}), self);
}

py::object get_transpose(py::handle self) {
  require_rank("a tensor for .T (see also .mT and permute_dims)", value_of(self), 2, 2);
  return get_matrix_transpose(self);
}

py::object represent(py::handle self) {
  const Value& held = value_of(self);
  Value x = held.variable() ? held.variable()->read() : held;
  if (const Tensor elements = previewed(x)) x = elements;
  if (x.is_traced())
    return py::str(cat("Tensor(traced, shape=", x.shape(), ", dtype=", x.dtype(), ")"));
  const py::object numpy = py::module_::import("numpy");
  const py::object elements = numpy.attr("array2string")(to_numpy(x.tensor()), "separator"_a = ", ",
                                                         "prefix"_a = "Tensor(");
  // The shape is printed where the elements do not show it.
  const int64_t size = x.tensor().size();
  const bool is_whole =
      size > 0 && size <= numpy.attr("get_printoptions")()["threshold"].cast<double>();
  return py::str(cat("Tensor(", elements.cast<std::string>(),
                     is_whole ? "" : cat(", shape=", x.shape()), ", dtype=", x.dtype(), ")"));
}

PyTypeObject* make_tensor_class() {
  static PyGetSetDef properties[] = {
      property<get_dtype>("dtype", "The type of the elements."),
      property<get_shape>("shape", "The size of each axis: an int, or a Size if it is unknown."),
      property<get_ndim>("ndim", "The number of axes."),
      property<get_size>("size", "The number of elements."),
      property<get_device>("device", "The name of the device that holds the elements."),
      property<get_strides>("strides", "The bytes from one element to the next along each axis."),
      property<get_transpose>("T", "A view of a matrix with its axes swapped."),
      property<get_matrix_transpose>("mT", "A view with the last two axes swapped."),
      {}};
  static PyMemberDef members[] = {
      {"__weaklistoffset__", T_PYSSIZET, sizeof(PyObject), READONLY, nullptr}, {}};
  std::vector<PyType_Slot> slots;
  for (const auto& part : {operator_slots(), subscript_slots(), scalar_slots()}) {
    slots.insert(slots.end(), part.begin(), part.end());
  }
  slots.insert(
      slots.end(),
      {slot(Py_tp_doc, "An array of numbers: eager, or traced as part of a graph."),
       slot(Py_tp_dealloc, deallocate), slot(Py_tp_getset, properties),
       slot(Py_tp_members, members),
       slot(Py_tp_hash, PyBaseObject_Type.tp_hash),  // By identity, to key a graph's feeds.
       slot(Py_bf_getbuffer, get_buffer), slot(Py_bf_releasebuffer, release_buffer),
       PyType_Slot{}});
  PyType_Spec spec = {"alnico.Tensor", sizeof(TensorObject), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                      slots.data()};
  return reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)).release().ptr());
}

py::object make_object(Reference reference, PyTypeObject* type = tensor_class) {
  const Dims& shape = reference.value().shape();
  if (shape.size() > kMaxRank)
    fail(ErrorKind::value, "a tensor has at most ", kMaxRank, " axes, got shape ", shape);
  auto* object = reinterpret_cast<TensorObject*>(type->tp_alloc(type, 0));
  if (!object) throw py::error_already_set();

  std::construct_at(&object->reference, std::move(reference));
  return py::reinterpret_steal<py::object>(&object->base);
}

py::object get_namespace(py::handle, std::optional<std::string> version) {
  constexpr std::string_view kVersions[] = {"2021.12", "2022.12", "2023.12", "2024.12", "2025.12"};
  if (version && std::ranges::count(kVersions, *version) == 0) {
    fail(ErrorKind::value, "expected an Array API version among ", join(kVersions), ", got '",
         *version, "'");
  }
  return py::module_::import("alnico");
}

py::object to_device(py::object self, std::string_view device, py::handle stream) {
  if (!stream.is_none()) fail(ErrorKind::value, "to_device: alnico chooses the stream itself");
  const Device target = parse_device(device);
  backend_for(target);
  if (value_of(self).is_traced()) return self;  // A graph runs wherever it is compiled for.
  const Tensor tensor = concrete(value_of(self), "move it");
  if (tensor.device() == target) return self;
  std::optional<WithoutGil> release(std::in_place);
  const Tensor moved = alnico::to_device(tensor, target);
  release.reset();
  return wrap(moved.layout().without_repeats().shape == moved.shape() ? moved : moved.clone());
}

}  // namespace

py::handle tensor_type() { return reinterpret_cast<PyObject*>(tensor_class); }

Reference& reference_of(py::handle self) {
  if (!is_tensor(self)) fail(ErrorKind::type, "expected a tensor, got ", type_name(self));
  return reinterpret_cast<TensorObject*>(self.ptr())->reference;
}

py::object wrap(Value value) {
  if (value.variable()) value = resolve(value);
  return make_object(Reference(value.is_literal() ? cast(value, value.dtype()) : std::move(value)));
}

py::object wrap_as(py::handle type, std::shared_ptr<Variable> variable) {
  auto* subclass = reinterpret_cast<PyTypeObject*>(type.ptr());
  if (!PyType_Check(type.ptr()) || !PyType_IsSubtype(subclass, tensor_class))
    fail(ErrorKind::type, "expected a subclass of Tensor");
  return make_object(Reference(std::move(variable)), subclass);
}

py::object wrap_derived(Value value, py::handle source) {
  if (!value.is_traced() || !is_tensor(source)) return wrap(std::move(value));
  return make_object(reference_of(source).derive(std::move(value)));
}

Tensor visible(const Value& value, std::string_view purpose) {
  if (value.tensor()) return value.tensor();
  const auto* graph = dynamic_cast<const Graph*>(current_scope());
  if (value.variable() && (!graph || graph->kind() == Graph::Kind::plain))
    return value.variable()->read();
  if (const Tensor elements = previewed(resolve(value))) return elements.frozen();
  fail(ErrorKind::type, "a traced ", value.type(),
       " has no elements until its graph runs, so you cannot ", purpose);
}

Tensor concrete(const Value& value, std::string_view purpose) {
  if (!value.tensor() && has_derivative(value)) {
    fail(ErrorKind::type, "a traced ", value.type(), " would lose its gradient, so you cannot ",
         purpose, "; if that is intended, apply al.stop_gradient first");
  }
  return visible(value, purpose);
}

Tensor on_host(const Tensor& tensor) {
  if (is_host(tensor)) return tensor;
  const WithoutGil release;
  return to_host(tensor);
}

Shape byte_strides(const Tensor& tensor) {
  Shape strides = tensor.layout().strides;
  for (int64_t& stride : strides) stride *= size_of(tensor.dtype());
  return strides;
}

void bind_tensor(py::module_& module) {
  tensor_class = make_tensor_class();
  module.attr("Tensor") = tensor_type();
  define_method("__reversed__", [](py::handle self) {
    return py::iter(self[py::slice(py::none(), py::none(), py::int_(-1))]);
  });
  define_method("__repr__", represent);
  define_method("__array_namespace__", get_namespace, py::kw_only(), "api_version"_a = py::none());
  define_method("to_device", to_device, "device"_a, py::pos_only(), py::kw_only(),
                "stream"_a = py::none(), "The tensor on a device: itself if it is there already.");
  bind_scalars();
  bind_storage(module);

  module.def("synchronize", [](std::string_view device) {
    const WithoutGil release;
    synchronize(parse_device(device), true);
  });
  module.def("is_traced", [](py::handle x) { return value_of(x).is_traced(); });
  module.def("was_written", [](py::handle x) { return reference_of(x).was_written(); });
  module.def("as_tensor", [](py::handle object) {
    if (is_tensor(object)) return py::reinterpret_borrow<py::object>(object);
    Arguments arguments;
    const Value value = arguments.operand(object);
    return wrap(arguments.run([&] { return cast(value, value.dtype()); }));
  });
}

}  // namespace alnico::python
