// MNN's functions that read and edit a tensor's type, shape and strides.
#include <climits>

#include "capi/mnn_tensor.h"

using alnico::ErrorKind;
using alnico::fail;
using alnico::Format;
using namespace alnico::capi;

namespace {

int narrow(int64_t count) {
  if (count > INT_MAX) fail(ErrorKind::overflow, count, " does not fit in an int");
  return static_cast<int>(count);
}

}  // namespace

const halide_buffer_t* Tensor_buffer(const Tensor* tensor) {
  return with<const halide_buffer_t*>(tensor, nullptr, [](auto& self) { return &self.buffer; });
}

halide_buffer_t* Tensor_buffer_mut(Tensor* tensor) {
  return with<halide_buffer_t*>(tensor, nullptr, [](auto& self) { return &self.buffer; });
}

DimensionType Tensor_getDimensionType(const Tensor* tensor) {
  return with(tensor, TENSORFLOW,
              [](auto& self) { return self.format == Format::nhwc ? TENSORFLOW : CAFFE; });
}

halide_type_t Tensor_getType(const Tensor* tensor) {
  return with(tensor, halide_type_t{}, [](auto& self) { return to_halide(self.dtype()); });
}

bool Tensor_isTypeOf(const Tensor* tensor, halide_type_t elementType) {
  return with(tensor, false, [&](auto& self) { return self.dtype() == from_halide(elementType); });
}

int Tensor_dimensions(const Tensor* tensor) {
  return with(tensor, -1, [](auto& self) { return self.rank(); });
}

TensorShape Tensor_shape(const Tensor* tensor) {
  return with(tensor, TensorShape{}, [](auto& self) {
    return TensorShape{{self.length(0), self.length(1), self.length(2), self.length(3)},
                       std::min<size_t>(self.rank(), 4)};
  });
}

int Tensor_size(const Tensor* tensor) {
  return with(tensor, -1, [](auto& self) { return narrow(self.bytes()); });
}

size_t Tensor_usize(const Tensor* tensor) {
  return with<size_t>(tensor, 0, [](auto& self) { return self.bytes(); });
}

int Tensor_elementSize(const Tensor* tensor) {
  return with(tensor, -1, [](auto& self) { return narrow(self.elements()); });
}

int Tensor_batch(const Tensor* tensor) {
  return with(tensor, -1, [](auto& self) { return self.length(0); });
}

int Tensor_channel(const Tensor* tensor) {
  return with(tensor, -1, [](auto& self) { return self.length(3, 1); });
}

int Tensor_height(const Tensor* tensor) {
  return with(tensor, -1, [](auto& self) { return self.length(1, 2); });
}

int Tensor_width(const Tensor* tensor) {
  return with(tensor, -1, [](auto& self) { return self.length(2, 3); });
}

int Tensor_length(const Tensor* tensor, int index) {
  return with(tensor, -1, [&](auto& self) { return self.length(index); });
}

int Tensor_stride(const Tensor* tensor, int index) {
  return with(tensor, -1,
              [&](auto& self) { return self.find_axis(index) ? self.axes[index].stride : 0; });
}

void Tensor_setLength(Tensor* tensor, int index, int length) {
  guard([&] {
    if (length < 0) fail(ErrorKind::value, "the length ", length, " is negative");
    need(tensor, "tensor").axis(index).extent = length;
  });
}

void Tensor_setStride(Tensor* tensor, int index, int stride) {
  guard([&] { need(tensor, "tensor").axis(index).stride = stride; });
}
