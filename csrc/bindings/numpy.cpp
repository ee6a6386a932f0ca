// NumPy's arrays and the buffer protocol.
#include <pybind11/numpy.h>

#include "bindings/arguments.h"
#include "bindings/exchange.h"
#include "bindings/tensor.h"
#include "ops/elementwise.h"
#include "ops/linalg.h"
#include "ops/reduction.h"

namespace alnico::python {
namespace {

// The `struct` module's codes, in the order of DType.
constexpr const char* kFormats[kDTypeCount] = {"?",
                                               "b",
                                               "h",
                                               "i",
                                               sizeof(long) == 8 ? "l" : "q",
                                               "B",
                                               "H",
                                               "I",
                                               sizeof(long) == 8 ? "L" : "Q",
                                               "e",
                                               nullptr,
                                               "f",
                                               "d",
                                               "Zf",
                                               "Zd"};

py::handle numpy_scalar_type;
py::handle numpy_dtypes[kDTypeCount];

DType element_type(const py::dtype& dtype) {
  const auto* found =
      std::ranges::find(numpy_dtypes, dtype.ptr(), [](py::handle h) { return h.ptr(); });
  return found == std::end(numpy_dtypes) ? to_dtype(dtype)
                                         : static_cast<DType>(found - numpy_dtypes);
}

// Kernels take whole, aligned elements in the machine's byte order.
bool is_borrowable(const py::array& array) {
  const auto is_whole = [&](auto bytes) { return bytes % array.itemsize() == 0; };
  return (array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_) &&
         array.dtype().byteorder() != (std::endian::native == std::endian::little ? '>' : '<') &&
         std::all_of(array.strides(), array.strides() + array.ndim(), is_whole);
}

Tensor borrow_array(py::array array) {
  Layout layout{element_type(array.dtype()), {}, {}};
  for (int axis = 0; axis < array.ndim(); ++axis) {
    layout.shape.push_back(array.shape(axis));
    layout.strides.push_back(array.strides(axis) / array.itemsize());
  }
  void* const first = const_cast<void*>(array.data());
  const Access access = array.writeable() ? Access::writable : Access::read_only;
  return Tensor::borrow(first, std::move(layout), access,
                        make_owner(array.release().ptr(), Py_DecRef));
}

// What a Py_buffer points into.
struct BufferExport {
  Tensor tensor;
  std::vector<Py_ssize_t> shape, strides;
};

py::object as_array(py::handle self, py::handle dtype, py::handle copy) {
  const Tensor& tensor = concrete(value_of(self), "convert it to a NumPy array");
  if (copy.ptr() == Py_False && tensor.dtype() == DType::bfloat16) {
    fail(ErrorKind::value, "NumPy has no bfloat16, so the conversion needs a copy");
  }
  const py::object array = to_numpy(tensor);
  if (dtype.is_none() && copy.ptr() != Py_True) return array;
  return py::module_::import("numpy").attr("array")(array, dtype, "copy"_a = copy);
}

// NumPy computes `array + tensor` through this, and it gives a tensor, as `tensor + array` does.
// Anything else, such as `array += tensor` or `numpy.exp(tensor)`, is left to NumPy.
py::object call_ufunc(py::handle, py::handle ufunc, const std::string& method,
                      const py::args& operands, const py::kwargs& options) {
  static const std::unordered_map<std::string, const Op*> kOperators = {
      {"add", &ops::add},
      {"subtract", &ops::subtract},
      {"multiply", &ops::multiply},
      {"divide", &ops::divide},
      {"floor_divide", &ops::floor_divide},
      {"remainder", &ops::remainder},
      {"power", &ops::pow},
      {"matmul", &ops::matmul},
      {"bitwise_and", &ops::bitwise_and},
      {"bitwise_or", &ops::bitwise_or},
      {"bitwise_xor", &ops::bitwise_xor},
      {"left_shift", &ops::bitwise_left_shift},
      {"right_shift", &ops::bitwise_right_shift},
      {"equal", &ops::equal},
      {"not_equal", &ops::not_equal},
      {"less", &ops::less},
      {"less_equal", &ops::less_equal},
      {"greater", &ops::greater},
      {"greater_equal", &ops::greater_equal}};
  const auto found = kOperators.find(ufunc.attr("__name__").cast<std::string>());
  if (found != kOperators.end() && method == "__call__" && options.empty() &&
      !is_tensor(operands[0])) {
    return apply_operator(*found->second, operands[0], operands[1]);
  }
  const auto convert = [](py::object x) {
    return is_tensor(x) ? as_array(x, py::none(), py::none()) : x;
  };
  if (options.contains("out")) options["out"] = to_tuple(py::tuple(options["out"]), convert);
  if (options.contains("where")) options["where"] = convert(options["where"]);
  return ufunc.attr(method.c_str())(*to_tuple(operands, convert), **options);
}

}  // namespace

Tensor with_plain_bools(const Tensor& flags) {
  if (flags.dtype() != DType::bool_) return flags;
  const Scope at_once(eager_builder());  // A body would trace even work on plain tensors.
  Layout layout = flags.layout();
  layout.dtype = DType::uint8;
  if (layout.size() == 0 || ops::max({flags.with(layout.without_repeats())}).tensor().item() <= 1)
    return flags;
  return cast(flags.with(layout), DType::bool_).tensor();
}

bool is_numpy_array(py::handle object) { return py::isinstance<py::array>(object); }
bool is_numpy_scalar(py::handle object) { return py::isinstance(object, numpy_scalar_type); }

Tensor as_target(py::handle object) {
  if (!is_numpy_array(object)) {
    if (!is_tensor(object) && py::hasattr(object, "__dlpack__")) return from_dlpack(object);
    const Value value = Arguments().operand(object);
    if (value.is_literal() || !value.tensor())
      fail(ErrorKind::type, "expected an array or an eager tensor to write to, got ",
           type_name(object));
    return value.tensor();
  }
  const py::array array(py::reinterpret_borrow<py::object>(object));
  const Tensor tensor = borrow_array(array);
  if (!is_borrowable(array))
    fail(ErrorKind::value, "the target must be aligned, and in the machine's byte order");
  return tensor;
}

Tensor from_numpy(py::handle object) {
  py::array array(py::reinterpret_borrow<py::object>(object));
  element_type(array.dtype());  // Refuses other types before any copy.
  if (!is_borrowable(array)) array = array.attr("astype")(array.dtype().attr("newbyteorder")("="));
  return with_plain_bools(borrow_array(std::move(array)));
}

py::object to_numpy(const Tensor& given) {
  const Tensor tensor = on_host(given);
  if (tensor.dtype() == DType::bfloat16) {
    const Scope at_once(eager_builder());
    return to_numpy(cast(tensor, DType::float32).tensor());
  }
  const auto dtype =
      py::reinterpret_borrow<py::dtype>(numpy_dtypes[static_cast<int>(tensor.dtype())]);
  const py::capsule owner(new Tensor(tensor),
                          [](void* held) { delete static_cast<Tensor*>(held); });
  py::array array(dtype, tensor.shape(), byte_strides(tensor), tensor.data(), owner);
  if (!is_writable(tensor)) array.attr("setflags")("write"_a = false);
  return array;
}

int get_buffer(PyObject* self, Py_buffer* buffer, int flags) {
  buffer->obj = nullptr;
  return guarded<int>([&] {
    const auto wants = [flags](int request) { return (flags & request) == request; };
    const Tensor& tensor = concrete(value_of(self), "read its memory");
    if (tensor.device() != Device())
      throw py::buffer_error(cat("the tensor is on ", tensor.device(), "; use .numpy()"));
    const char* format = kFormats[static_cast<int>(tensor.dtype())];
    if (!format) throw py::buffer_error(cat("the buffer protocol has no ", tensor.dtype()));
    if (wants(PyBUF_WRITABLE) && !is_writable(tensor))
      throw py::buffer_error("the tensor is read-only");

    const Shape strides = byte_strides(tensor);
    auto held = std::make_unique<BufferExport>(BufferExport{
        tensor, {tensor.shape().begin(), tensor.shape().end()}, {strides.begin(), strides.end()}});
    *buffer = {.buf = tensor.data(),
               .obj = nullptr,
               .len = tensor.layout().bytes(),
               .itemsize = size_of(tensor.dtype()),
               .readonly = !is_writable(tensor),
               .ndim = tensor.rank(),
               .format = wants(PyBUF_FORMAT) ? const_cast<char*>(format) : nullptr,
               .shape = held->shape.data(),
               .strides = held->strides.data(),
               .suboffsets = nullptr,
               .internal = held.get()};
    const char order = wants(PyBUF_F_CONTIGUOUS)                            ? 'F'
                       : wants(PyBUF_ANY_CONTIGUOUS)                        ? 'A'
                       : wants(PyBUF_C_CONTIGUOUS) || !wants(PyBUF_STRIDES) ? 'C'
                                                                            : 0;
    if (order && !PyBuffer_IsContiguous(buffer, order))
      throw py::buffer_error("the tensor is not contiguous");
    if (!wants(PyBUF_STRIDES)) buffer->strides = nullptr;
    if (!wants(PyBUF_ND)) {
      buffer->shape = nullptr;
      buffer->ndim = 1;
    }
    buffer->obj = Py_NewRef(self);
    held.release();
    return 0;
  });
}

void release_buffer(PyObject*, Py_buffer* buffer) {
  delete static_cast<BufferExport*>(buffer->internal);
}

void bind_exchange(py::module_&) {
  numpy_scalar_type = py::object(py::module_::import("numpy").attr("generic")).release();
  for (int i = 0; i < kDTypeCount; ++i) {
    if (kFormats[i]) numpy_dtypes[i] = py::dtype(to_string(static_cast<DType>(i))).release();
  }
  define_method("__array_ufunc__", call_ufunc);
  define_method("__array__", as_array, "dtype"_a = py::none(), "copy"_a = py::none());
  define_method(
      "numpy", [](py::handle self) { return as_array(self, py::none(), py::none()); },
      "A NumPy array that shares the tensor's memory. bfloat16 is copied to float32.");
  bind_dlpack();
}

}  // namespace alnico::python
