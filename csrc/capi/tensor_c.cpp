// MNN's tensor: a description that the caller may edit, checked whenever the data are reached.
#include "alnico/tensor_c.h"

#include <climits>
#include <cstdio>
#include <cstring>

#include "capi/handles.h"
#include "core/device_memory.h"
#include "core/element.h"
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

DType from_halide(halide_type_t type) {
  const auto found = std::ranges::find_if(kElementTypes, [&](ElementType known) {
    return known.code == type.code && known.bits == type.bits && type.lanes <= 1;
  });
  if (found == std::end(kElementTypes)) {
    fail(ErrorKind::type, "there is no element type with code ", int{type.code}, ", ", type.bits,
         " bits and ", type.lanes, " lanes");
  }
  return static_cast<DType>(found - kElementTypes);
}

halide_type_t to_halide(DType dtype) {
  const auto [code, bits] = kElementTypes[static_cast<int>(dtype)];
  return {code, static_cast<uint8_t>(bits), 1};
}

Format to_format(DimensionType type) {
  if (type < TENSORFLOW || type > CAFFE_C4)
    fail(ErrorKind::value, "unknown DimensionType ", int{type});
  return static_cast<Format>(type);
}

void check(MapType type) {
  if (type != MAP_TENSOR_WRITE && type != MAP_TENSOR_READ)
    fail(ErrorKind::value, "unknown MapType ", int{type});
}

int checked_rank(int64_t rank) {
  if (rank < 0 || rank > alnico::kMaxRank) {
    fail(ErrorKind::value, "expected a rank from 0 to ", alnico::kMaxRank, ", got ", rank);
  }
  return static_cast<int>(rank);
}

int narrow(int64_t count) {
  if (count > INT_MAX) fail(ErrorKind::overflow, count, " does not fit in an int");
  return static_cast<int>(count);
}

// Takes extents in the order that a format reports them, and gives them with channels first.
Shape logical_shape(const Shape& extents, Format format) {
  check_sizes(extents);
  return format == Format::nhwc ? alnico::channels_first(extents) : extents;
}

}  // namespace

struct Tensor {
  struct OpenMap {
    MapType type;
    Format format;
    void* address;
    Formatted memory;
    bool is_copy;
  };

  halide_buffer_t buffer = {};
  halide_dimension_t axes[alnico::kMaxRank] = {};
  Format format;
  Device device;
  std::shared_ptr<alnico::Storage> owned;
  void* owned_as = nullptr;  // Its address, or its Metal buffer.
  std::vector<OpenMap> maps;

  // A description without storage.
  Tensor(DType dtype, const Shape& shape, Format layout) : format(layout) {
    buffer.type = to_halide(dtype);
    buffer.dimensions = shape.size();
    buffer.dim = axes;
    const Shape extents = format == Format::nhwc ? alnico::channels_last(shape) : shape;
    int64_t stride = 1;
    for (int i = shape.size() - 1; i >= 0; --i) {
      axes[i].extent = static_cast<int32_t>(extents[i]);
      axes[i].stride = stride > INT_MAX ? -1 : static_cast<int32_t>(stride);
      const bool is_padded = format == Format::nc4hw4 && i == 1;
      stride = alnico::checked_multiply(stride,
                                        is_padded ? alnico::round_up(extents[i], 4) : extents[i]);
    }
    bytes();  // Refuses a size that overflows.
  }
  Tensor(const Tensor&) = delete;

  int rank() const { return checked_rank(buffer.dimensions); }
  DType dtype() const { return from_halide(buffer.type); }
  Shape extents() const {
    Shape result;
    for (int i = 0; i < rank(); ++i) result.push_back(axes[i].extent);
    return result;
  }
  Shape shape() const { return logical_shape(extents(), format); }
  int64_t elements() const { return element_count(stored_shape(shape(), format)); }
  int64_t bytes() const { return alnico::checked_multiply(elements(), size_of(dtype())); }

  // Null past the rank.
  const halide_dimension_t* find_axis(int index) const {
    if (index < 0) fail(ErrorKind::index, "the index ", index, " is negative");
    return index < rank() ? &axes[index] : nullptr;
  }
  halide_dimension_t& axis(int index) {
    if (!find_axis(index))
      fail(ErrorKind::index, "axis ", index, " is out of range for rank ", rank());
    return axes[index];
  }
  int length(int index) const { return find_axis(index) ? axes[index].extent : 1; }
  int length(int if_nhwc, int otherwise) const {
    return length(format == Format::nhwc ? if_nhwc : otherwise);
  }

  void* memory() const {
    return device == Device() ? buffer.host : reinterpret_cast<void*>(buffer.device);
  }
  // How far an address lies into the owned storage, or -1 if it is elsewhere.
  int64_t owned_offset(const void* address) const {
    if (!owned) return -1;
    if (address == owned_as) return 0;
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(owned->data);
    return std::cmp_less(offset, owned->bytes) ? static_cast<int64_t>(offset) : -1;
  }

  void allocate(Device where) {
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

  // The data as they are described now.
  Formatted data() const {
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
};

namespace {

using Owner = std::unique_ptr<Tensor>;

Owner describe(const int* shape, size_t rank, halide_type_t type, DimensionType layout) {
  const auto extents = need_array(shape, rank, "shape", alnico::kMaxRank);
  const Format format = to_format(layout);
  return std::make_unique<Tensor>(from_halide(type),
                                  logical_shape({extents.begin(), extents.end()}, format), format);
}

Owner describe_like(const Tensor& source, Format format) {
  return std::make_unique<Tensor>(source.dtype(), source.shape(), format);
}

// Runs the body of a function on its tensor.
template <class Result, class T, class Body>
Result with(T* tensor, Result failure, const Body& body, const char* where = __builtin_FUNCTION()) {
  return guard_or(failure, [&] { return body(need(tensor, "tensor")); }, where);
}

constexpr Tensor* kNoTensor = nullptr;

int copy(Tensor* target, const Tensor* source) {
  convert(need(target, "target").data(), need(source, "source").data());
  return 1;
}

// One line for each run along the last axis that the tensor reports.
void print_values(const Tensor& tensor) {
  const Format order = tensor.format == Format::nhwc ? Format::nhwc : Format::nchw;
  const alnico::Tensor values = map_to_host(tensor.data(), order).clone();  // Aligned.
  const int64_t row = values.rank() == 0 ? 1 : values.shape().back();
  for (int64_t i = 0; i < values.size(); ++i) {
    visit_dtype(values.dtype(), [&]<class T>() {
      if constexpr (std::is_same_v<T, bool>) {
        std::printf("%d", values.data<uint8_t>()[i] != 0);
      } else if constexpr (std::is_integral_v<T>) {
        std::fputs(std::to_string(values.data<T>()[i]).c_str(), stdout);
      } else {
        std::printf("%.*g", sizeof(T) == 8 ? 17 : 9, alnico::convert<double>(values.data<T>()[i]));
      }
    });
    std::putchar((i + 1) % row == 0 ? '\n' : ' ');
  }
}

void print_shape(const Tensor* tensor) {
  std::puts(to_string(need(tensor, "tensor").extents()).c_str());
}

}  // namespace

Tensor* Tensor_create(int dimSize, DimensionType type) {
  return guard_or(kNoTensor, [&] {
    Tensor* tensor = new Tensor(DType::float32, Shape(checked_rank(dimSize)), to_format(type));
    for (halide_dimension_t& axis : tensor->axes) axis.stride = 0;
    return tensor;
  });
}

Tensor* Tensor_createFromTensor(const Tensor* tensor, DimensionType type, int allocMemory) {
  return with(tensor, kNoTensor, [&](const Tensor& source) {
    Owner result = describe_like(source, to_format(type));
    if (allocMemory) result->allocate(Device());
    return result.release();
  });
}

Tensor* Tensor_createDevice(const int* shape, size_t shapeSize, halide_type_t elementType,
                            DimensionType type) {
  return guard_or(kNoTensor, [&] {
    Owner result = describe(shape, shapeSize, elementType, type);
    result->allocate(current_device());
    return result.release();
  });
}

Tensor* Tensor_createWith(const int* shape, size_t shapeSize, halide_type_t elementType, void* data,
                          DimensionType type) {
  return guard_or(kNoTensor, [&] {
    Owner result = describe(shape, shapeSize, elementType, type);
    if (!data) result->allocate(Device());
    if (data && result->bytes() > 0) result->buffer.host = static_cast<uint8_t*>(data);
    return result.release();
  });
}

Tensor* Tensor_createHostTensorFromDevice(const Tensor* tensor, int copyData) {
  return with(tensor, kNoTensor, [&](const Tensor& source) {
    Owner result = describe_like(source, source.format);
    result->allocate(Device());
    if (copyData) copy(result.get(), &source);
    return result.release();
  });
}

Tensor* Tensor_clone(const Tensor* tensor) {
  return with(tensor, kNoTensor, [](const Tensor& source) {
    Owner result = describe_like(source, source.format);
    std::ranges::copy(source.axes, result->axes);
    if (source.memory()) {
      result->allocate(source.device);
      copy(result.get(), &source);
    }
    return result.release();
  });
}

void Tensor_destroy(Tensor* tensor) { delete tensor; }

int Tensor_copyFromHostTensor(Tensor* target, const Tensor* source) {
  return guard_or(0, [&] { return copy(target, source); });
}

int Tensor_copyToHostTensor(const Tensor* source, Tensor* target) {
  return guard_or(0, [&] { return copy(target, source); });
}

void* Tensor_map(Tensor* tensor, MapType mapType, DimensionType type) {
  return with<void*>(tensor, nullptr, [&](Tensor& self) {
    check(mapType);
    const Format format = to_format(type);
    if (!self.memory()) fail(ErrorKind::value, "the tensor has no storage");
    const Formatted data = self.data();
    const alnico::Tensor host = map_to_host(data, format);
    self.maps.push_back({mapType,
                         format,
                         host.data(),
                         {data.shape, format, host},
                         host.data() != data.stored.data()});
    return host.data();
  });
}

void Tensor_unmap(Tensor* tensor, MapType mapType, DimensionType type, void* mapPtr) {
  guard([&] {
    Tensor& self = need(tensor, "tensor");
    check(mapType);
    const auto map =
        std::ranges::find_if(self.maps, [&, format = to_format(type)](const auto& open) {
          return open.type == mapType && open.format == format && open.address == mapPtr;
        });
    if (map == self.maps.end())
      fail(ErrorKind::value, "no open map has that type, layout and address");
    if (mapType == MAP_TENSOR_WRITE && map->is_copy) convert(self.data(), map->memory);
    self.maps.erase(map);
  });
}

int Tensor_wait(Tensor* tensor, MapType mapType, int finish) {
  return with(tensor, -1, [&](Tensor& self) {
    check(mapType);
    synchronize(self.device, finish != 0);
    return 0;
  });
}

int Tensor_setDevicePtr(Tensor* tensor, const void* devicePtr, int memoryType) {
  return with(tensor, 0, [&](Tensor& self) {
    if (!devicePtr) fail(ErrorKind::value, "'devicePtr' is NULL");
    if (memoryType < 0 || memoryType > 2)
      fail(ErrorKind::value, "unknown forward type ", memoryType);
    if (!self.maps.empty()) fail(ErrorKind::value, "a map is open");
    const auto kind = static_cast<Device::Kind>(memoryType);
    const Device device = current_device().kind == kind ? current_device() : Device{kind};
    synchronize(device, false);
    if (self.owned_offset(devicePtr) < 0) self.owned.reset();
    self.device = device;
    self.buffer.device = reinterpret_cast<uintptr_t>(devicePtr);
    self.buffer.host =
        device == Device() ? reinterpret_cast<uint8_t*>(self.buffer.device) : nullptr;
    self.buffer.flags = memoryType;
    return 1;
  });
}

int Tensor_getDeviceInfo(const Tensor* tensor, void* dst, int forwardType) {
  return with(tensor, 0, [&](const Tensor& self) {
    if (self.device == Device() || static_cast<int>(self.device.kind) != forwardType) return 0;
    if (dst) std::memcpy(dst, &self.buffer.device, sizeof(uint64_t));
    return 1;
  });
}

uint64_t Tensor_deviceId(const Tensor* tensor) {
  return with<uint64_t>(tensor, 0, [](auto& self) { return self.buffer.device; });
}

const void* Tensor_host(const Tensor* tensor) {
  return with<const void*>(tensor, nullptr, [](auto& self) { return self.buffer.host; });
}

void* Tensor_host_mut(Tensor* tensor) {
  return with<void*>(tensor, nullptr, [](auto& self) { return self.buffer.host; });
}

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

void Tensor_print(const Tensor* tensor) {
  guard([&] {
    print_shape(tensor);
    if (tensor->memory()) print_values(*tensor);
  });
}

void Tensor_printShape(const Tensor* tensor) {
  guard([&] { print_shape(tensor); });
}

alnico_tensor* alnico_tensor_from_mnn(Tensor* tensor, DimensionType axes) {
  return with<alnico_tensor*>(tensor, nullptr, [&](Tensor& self) {
    if (to_format(axes) == Format::nc4hw4)
      fail(ErrorKind::value, "expected the axes of TENSORFLOW or CAFFE");
    check_aligned(self.memory(), self.dtype());
    return new alnico_tensor(self.data(), to_format(axes));
  });
}
