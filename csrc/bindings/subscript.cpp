// x[key], x[key] = values, and the rest of what a container does.
#include "ops/subscript.h"

#include "bindings/arguments.h"
#include "bindings/tensor.h"
#include "ops/reduction.h"

namespace alnico::python {
namespace {

bool is_list(py::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr()) || PyRange_Check(object.ptr());
}

py::object tensor_of_list(py::handle list, py::handle dtype) {
  return py::module_::import("alnico").attr("asarray")(list, "dtype"_a = dtype);
}

ops::Subscript to_subscript(Arguments& arguments, py::handle entry) {
  PyObject* const raw = entry.ptr();
  if (PyLong_CheckExact(raw)) return arguments.size(entry);
  if (PySlice_Check(raw)) {
    const auto bound = [&](py::handle given) {
      return given.is_none() ? Attr() : arguments.size(given);
    };
    const auto* range = reinterpret_cast<PySliceObject*>(raw);
    return ops::Slice{bound(range->start), bound(range->stop), bound(range->step)};
  }
  if (raw == Py_None) return ops::NewAxis();
  if (raw == Py_Ellipsis) return ops::Ellipsis();
  if (PyIndex_Check(raw) && !PyBool_Check(raw) && !is_array(entry)) return arguments.size(entry);
  if (is_list(entry)) {
    const Value array = arguments.operand(tensor_of_list(entry, py::none()));
    return product(array.shape()) == 0 && is_kind(array.dtype(), kFloat) ? cast(array, DType::int64)
                                                                         : array;
  }
  const Value array = arguments.try_operand(entry);
  if (!array) {
    fail(ErrorKind::index,
         "expected integers, slices, '...', None, masks or integer arrays as a key, got ",
         type_name(entry));
  }
  return cast(array, array.dtype());
}

SmallVector<ops::Subscript, 4> to_key(Arguments& arguments, py::handle key) {
  SmallVector<ops::Subscript, 4> entries;
  if (!PyTuple_Check(key.ptr())) {
    entries.push_back(to_subscript(arguments, key));
  } else {
    for (py::handle entry : py::reinterpret_borrow<py::tuple>(key))
      entries.push_back(to_subscript(arguments, entry));
  }
  return entries;
}

PyObject* get_item(PyObject* self, PyObject* key) {
  return guarded([&] {
    Arguments arguments;
    const Value x = arguments.operand(self);
    const auto entries = to_key(arguments, key);
    return wrap_derived(arguments.run([&] { return ops::Selection(x, entries).read(); }), self);
  });
}

int set_item(PyObject* self, PyObject* key, PyObject* source) {
  return guarded<int>([&] {
    if (!source) fail(ErrorKind::type, "the elements of a tensor cannot be deleted");
    Reference& target = reference_of(self);
    target.prepare_write();
    Arguments arguments;
    const Value x = arguments.operand(self);
    const auto entries = to_key(arguments, key);
    const Value values = is_list(source)
                             ? arguments.operand(tensor_of_list(source, to_python(x.dtype())))
                             : arguments.operand(source);
    arguments.run([&] {
      const ops::Selection selection(x, entries);
      Reference view = target.derive(selection.view());
      if (selection.has_arrays()) return view.assign(selection, values);
      // `x[key] += y` ends by storing the view that it has just updated.
      if (!is_tensor(source) || !view.same_view(reference_of(source))) view.assign(values);
    });
    return 0;
  });
}

Py_ssize_t get_length(PyObject* self) {
  return guarded<Py_ssize_t>([&] {
    const Value& x = value_of(self);
    if (x.rank() == 0) fail(ErrorKind::type, "a tensor of rank 0 has no length");
    if (!x.size(0).known())
      fail(ErrorKind::type, "the length ", x.size(0), " is unknown; use x.shape[0]");
    return x.size(0).value();
  });
}

PyObject* iterate(PyObject* self) {
  return guarded([&] {
    const py::module_ builtins = py::module_::import("builtins");
    return builtins.attr("map")(py::handle(self).attr("__getitem__"),
                                builtins.attr("range")(py::len(self)));
  });
}

int contains(PyObject* self, PyObject* item) {
  return guarded<int>([&] {
    const py::object equal = checked(PyObject_RichCompare(self, item, Py_EQ));
    return is_tensor(equal) && py::bool_(wrap(ops::any({value_of(equal)})));
  });
}

}  // namespace

std::vector<PyType_Slot> subscript_slots() {
  return {slot(Py_mp_subscript, get_item), slot(Py_mp_ass_subscript, set_item),
          slot(Py_mp_length, get_length), slot(Py_tp_iter, iterate),
          slot(Py_sq_contains, contains)};
}

}  // namespace alnico::python
