// Tensors and numbers.
#include "capi/handles.h"
#include "runtime/transfer.h"

using namespace alnico;
using namespace alnico::capi;

namespace {

Shape read_shape(const int64_t* sizes, size_t rank, const char* name) {
  const auto items = need_array(sizes, rank, name, kMaxRank);
  return {items.begin(), items.end()};
}

// The caller's row-major elements for a tensor of this type.
Tensor view_of(const void* elements, size_t bytes, const Type& type) {
  const Tensor view =
      attach(Device(), const_cast<void*>(elements), type.dtype, to_shape(type.shape));
  if (std::cmp_not_equal(bytes, view.layout().bytes())) {
    fail(ErrorKind::value, "a ", type, " has ", view.layout().bytes(), " bytes, got ", bytes);
  }
  if (bytes > 0 && !elements) fail(ErrorKind::value, "'elements' is NULL");
  return view;
}

const Tensor& host_elements(const alnico_tensor* tensor) {
  const Tensor* own = need(tensor, "tensor").direct();
  if (!own || own->device() != Device() || !own->layout().is_contiguous())
    fail(ErrorKind::value, "the tensor has no row-major host elements; use alnico_tensor_read");
  return *own;
}

}  // namespace

alnico_status alnico_tensor_create(alnico_dtype dtype, const int64_t* shape, size_t rank,
                                   const void* elements, alnico_tensor** result) {
  return give(result, [&] {
    const Shape sizes = read_shape(shape, rank, "shape");
    check_sizes(sizes);
    const Tensor tensor = allocate(current_device(), to_dtype(dtype), sizes);
    if (elements)
      transfer(tensor, attach(Device(), const_cast<void*>(elements), tensor.dtype(), sizes));
    return tensor;
  });
}

alnico_status alnico_tensor_wrap(alnico_dtype dtype, const int64_t* shape, const int64_t* strides,
                                 size_t rank, void* first, alnico_tensor** result) {
  return give(result, [&] {
    Layout layout = Layout::contiguous(to_dtype(dtype), read_shape(shape, rank, "shape"));
    check_sizes(layout.shape);
    if (strides) layout.strides = read_shape(strides, rank, "strides");
    if (layout.bytes() > 0 && !first) fail(ErrorKind::value, "'first' is NULL");
    check_aligned(first, layout.dtype);
    return Tensor::borrow(first, layout, Access::writable, nullptr);
  });
}

alnico_status alnico_integer(int64_t value, alnico_tensor** result) {
  return give(result, [&] { return value; });
}

alnico_status alnico_real(double value, alnico_tensor** result) {
  return give(result, [&] { return value; });
}

alnico_status alnico_tensor_share(const alnico_tensor* tensor, alnico_tensor** result) {
  return give(result, [&] { return need(tensor, "tensor"); });
}

void alnico_tensor_release(alnico_tensor* tensor) { delete tensor; }

alnico_status alnico_tensor_spec(const alnico_tensor* tensor, alnico_spec* spec) {
  return guard([&] { need(spec, "spec") = to_spec(need(tensor, "tensor").type()); });
}

alnico_status alnico_tensor_data(const alnico_tensor* tensor, void** data) {
  return guard([&] {
    need(data, "data") = nullptr;
    const Tensor& elements = host_elements(tensor);
    if (elements.storage()->access != Access::writable)
      fail(ErrorKind::value, "the tensor is read-only; use alnico_tensor_const_data");
    *data = elements.data();
  });
}

alnico_status alnico_tensor_const_data(const alnico_tensor* tensor, const void** data) {
  return guard([&] {
    need(data, "data") = nullptr;
    *data = host_elements(tensor).data();
  });
}

alnico_status alnico_tensor_read(const alnico_tensor* tensor, void* elements, size_t bytes) {
  return guard([&] {
    const Tensor source = need(tensor, "tensor").read();
    transfer(view_of(elements, bytes, Value(source).type()), source);
  });
}

alnico_status alnico_tensor_write(alnico_tensor* tensor, const void* elements, size_t bytes) {
  return guard([&] { need(tensor, "tensor").write(view_of(elements, bytes, tensor->type())); });
}
