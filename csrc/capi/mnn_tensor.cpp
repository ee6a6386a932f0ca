#include "capi/mnn_tensor.h"

#include <climits>

#include "capi/handles.h"
#include "core/device_memory.h"
#include "runtime/transfer.h"

using alnico::Device;
using alnico::DType;
using alnico::ErrorKind;
using alnico::fail;
using alnico::Format;
using alnico::Formatted;
using alnico::Shape;
using namespace alnico::capi;

namespace {

struct ElementType {
  halide_type_code_t code;
  int bits;
};

// In the order of DType.
constexpr ElementType kElementTypes[] = {
    {halide_type_uint, 1},   {halide_type_int, 8},     {halide_type_int, 16},
    {halide_type_int, 32},   {halide_type_int, 64},    {halide_type_uint, 8},
    {halide_type_uint, 16},  {halide_type_uint, 32},   {halide_type_uint, 64},
    {halide_type_float, 16}, {halide_type_bfloat, 16}, {halide_type_float, 32},
    {halide_type_float, 64}};

}  // namespace

DType alnico::capi::from_halide(halide_type_t type) {
  const auto found = std::ranges::find_if(kElementTypes, [&](ElementType known) {
    return known.code == type.code && known.bits == type.bits && type.lanes <= 1;
  });
  if (found == std::end(kElementTypes)) {
    fail(ErrorKind::type, "there is no element type with code ", int{type.code}, ", ", type.bits,
         " bits and ", type.lanes, " lanes");
  }
  return static_cast<DType>(found - kElementTypes);
}

halide_type_t alnico::capi::to_halide(DType dtype) {
  const auto [code, bits] = kElementTypes[static_cast<int>(dtype)];
  return {code, static_cast<uint8_t>(bits), 1};
}

Format alnico::capi::to_format(DimensionType type) {
  if (type < TENSORFLOW || type > CAFFE_C4)
    fail(ErrorKind::value, "unknown DimensionType ", int{type});
  return static_cast<Format>(type);
}

int alnico::capi::checked_rank(int64_t rank) {
  if (rank < 0 || rank > alnico::kMaxRank) {
    fail(ErrorKind::value, "expected a rank from 0 to ", alnico::kMaxRank, ", got ", rank);
  }
  return static_cast<int>(rank);
}

Shape alnico::capi::logical_shape(const Shape& extents, Format format) {
  check_sizes(extents);
  return format == Format::nhwc ? alnico::channels_first(extents) : extents;
}

Tensor::Tensor(DType dtype, const Shape& shape, Format layout) : format(layout) {
  buffer.type = to_halide(dtype);
  buffer.dimensions = shape.size();
  buffer.dim = axes;
  const Shape extents = format == Format::nhwc ? alnico::channels_last(shape) : shape;
  int64_t stride = 1;
  for (int i = shape.size() - 1; i >= 0; --i) {
    axes[i].extent = static_cast<int32_t>(extents[i]);
    axes[i].stride = stride > INT_MAX ? -1 : static_cast<int32_t>(stride);
    const bool is_padded = format == Format::nc4hw4 && i == 1;
    stride =
        alnico::checked_multiply(stride, is_padded ? alnico::round_up(extents[i], 4) : extents[i]);
  }
  bytes();  // Refuses a size that overflows.
}

int Tensor::rank() const { return checked_rank(buffer.dimensions); }

DType Tensor::dtype() const { return from_halide(buffer.type); }

Shape Tensor::extents() const {
  Shape result;
  for (int i = 0; i < rank(); ++i) result.push_back(axes[i].extent);
  return result;
}

Shape Tensor::shape() const { return logical_shape(extents(), format); }

int64_t Tensor::elements() const { return element_count(stored_shape(shape(), format)); }

int64_t Tensor::bytes() const { return alnico::checked_multiply(elements(), size_of(dtype())); }

const halide_dimension_t* Tensor::find_axis(int index) const {
  if (index < 0) fail(ErrorKind::index, "the index ", index, " is negative");
  return index < rank() ? &axes[index] : nullptr;
}

halide_dimension_t& Tensor::axis(int index) {
  if (!find_axis(index))
    fail(ErrorKind::index, "axis ", index, " is out of range for rank ", rank());
  return axes[index];
}

void* Tensor::memory() const {
  return device == Device() ? buffer.host : reinterpret_cast<void*>(buffer.device);
}

int64_t Tensor::owned_offset(const void* address) const {
  if (!owned) return -1;
  if (address == owned_as) return 0;
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(owned->data);
  return std::cmp_less(offset, owned->bytes) ? static_cast<int64_t>(offset) : -1;
}

void Tensor::allocate(Device where) {
  const alnico::Tensor zeros = alnico::allocate(where, dtype(), {elements()});
  alnico::finish(where, {&zeros, 1});  // Other queues may use the memory at once.
  owned = zeros.storage();
  owned_as = alnico::locate(zeros).memory;
  device = where;
  if (owned->bytes == 0) return;
  if (device == Device()) {
    buffer.host = static_cast<uint8_t*>(owned_as);
  } else {
    buffer.device = reinterpret_cast<uintptr_t>(owned_as);
  }
}

Formatted Tensor::data() const {
  if (!memory() && bytes() > 0) fail(ErrorKind::value, "the tensor has no storage");
  const int64_t offset = owned_offset(memory());
  if (offset >= 0 && bytes() > owned->bytes - offset) {
    fail(ErrorKind::value, "the tensor's description needs ", bytes(),
         " bytes, but its storage has ", owned->bytes - offset);
  }
  const Shape stored = stored_shape(shape(), format);
  return {shape(), format,
          offset == 0 ? alnico::Tensor(owned, alnico::Layout::contiguous(dtype(), stored))
                      : attach(device, memory(), dtype(), stored)};
}
