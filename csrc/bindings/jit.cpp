// The checks that `jit` makes on every call, which would be too slow in Python.
#include <pybind11/stl.h>

#include "bindings/tensor.h"

namespace alnico::python {
namespace {

// Text that tells the tensors' types and shapes apart, and the device that they run on. It is None
// inside a trace, and unless all are eager tensors.
py::object signature(const py::sequence& objects) {
  if (current_scope()) return py::none();
  std::string types;
  const auto append = [&](int64_t number) {
    types.append(reinterpret_cast<const char*>(&number), sizeof(number));
  };
  Device device;
  for (const py::object object : objects) {
    if (!is_tensor(object) || !value_of(object).tensor()) return py::none();
    const Tensor& tensor = value_of(object).tensor();
    if (device == Device()) device = tensor.device();
    append(static_cast<int64_t>(tensor.dtype()));
    append(tensor.rank());
    for (int64_t size : tensor.shape()) append(size);
  }
  return py::make_tuple(py::bytes(types), to_string(device));
}

// The addresses from a tensor's lowest byte to past its highest.
struct Span {
  Device device;
  uintptr_t first, end;
  bool is_written;

  auto order() const { return std::tuple(device.kind, device.index, first); }
};

Span span_of(const Tensor& tensor, bool is_written) {
  const int64_t width = size_of(tensor.dtype());
  const auto start = reinterpret_cast<uintptr_t>(tensor.data());
  Span span{tensor.device(), start, start + width, is_written};
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t reach = (tensor.shape()[axis] - 1) * tensor.layout().strides[axis] * width;
    (reach < 0 ? span.first : span.end) += reach;
  }
  return span;
}

// Whether the span of any of the `written` tensors meets that of another tensor.
bool any_overlap(const py::sequence& objects, const std::vector<size_t>& written) {
  std::vector<bool> is_written(objects.size());
  for (size_t index : written) is_written.at(index) = true;
  std::vector<Span> spans;
  for (size_t i = 0; i < is_written.size(); ++i) {
    const Tensor tensor = concrete(value_of(py::object(objects[i])), "locate them");
    if (tensor.size() > 0) spans.push_back(span_of(tensor, is_written[i]));
  }
  std::ranges::sort(spans, {}, &Span::order);
  uintptr_t end_of_all = 0, end_of_written = 0;
  for (size_t i = 0; i < spans.size(); ++i) {
    const Span& span = spans[i];
    if (i > 0 && span.device != spans[i - 1].device) end_of_all = end_of_written = 0;
    if (span.first < (span.is_written ? end_of_all : end_of_written)) return true;
    end_of_all = std::max(end_of_all, span.end);
    if (span.is_written) end_of_written = span.end;
  }
  return false;
}

bool has_items(PyObject* sequence, PyObject* values) {
  const py::object items = checked(PySequence_Fast(sequence, "expected a sequence"));
  const Py_ssize_t count = PyTuple_GET_SIZE(values);
  return PySequence_Fast_GET_SIZE(items.ptr()) == count &&
         std::equal(PySequence_Fast_ITEMS(values), PySequence_Fast_ITEMS(values) + count,
                    PySequence_Fast_ITEMS(items.ptr()));
}

bool has_entries(PyObject* dict, PyObject* keys, PyObject* values) {
  if (PyDict_Size(dict) != PyTuple_GET_SIZE(keys)) return false;
  PyObject *key, *value;
  for (Py_ssize_t i = 0, position = 0; PyDict_Next(dict, &position, &key, &value); ++i) {
    if (key != PyTuple_GET_ITEM(keys, i) || value != PyTuple_GET_ITEM(values, i)) return false;
  }
  return true;
}

// Looks keys up in a dict, or attributes in anything else. Ellipsis stands for a missing one.
bool has_members(PyObject* holder, PyObject* keys, PyObject* values) {
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(keys); ++i) {
    PyObject* key = PyTuple_GET_ITEM(keys, i);
    const py::object found = PyDict_Check(holder)
                                 ? py::reinterpret_borrow<py::object>(PyDict_GetItem(holder, key))
                                 : py::getattr(holder, key, py::handle());
    if ((found ? found.ptr() : Py_Ellipsis) != PyTuple_GET_ITEM(values, i)) return false;
  }
  return true;
}

// Whether each holder still has the very objects that were listed. The items are the `Contents` of
// _tracing/objects.py, which stay in Python so that its collector can see through them.
bool is_unchanged(const py::list& watched) {
  for (const py::handle contents : watched) {
    PyObject* const* fields = PySequence_Fast_ITEMS(contents.ptr());
    PyObject *holder = fields[0], *keys = fields[1], *values = fields[2], *is_whole = fields[3];
    if (keys == Py_None) {
      if (!has_items(holder, values)) return false;
    } else if (!(is_whole == Py_True ? has_entries : has_members)(holder, keys, values)) {
      return false;
    }
  }
  return true;
}

}  // namespace

void bind_jit(py::module_& module) {
  module.def("signature", signature);
  module.def("any_overlap", any_overlap);
  module.def("is_unchanged", is_unchanged);
}

}  // namespace alnico::python
