// MNN's functions that make tensors, and copy, map or lend their memory.
#include <cstring>

#include "capi/handles.h"
#include "capi/mnn_tensor.h"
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

using Owner = std::unique_ptr<Tensor>;

Owner new_owner(const int* shape, size_t rank, halide_type_t type, DimensionType layout) {
  const auto extents = need_array(shape, rank, "shape", alnico::kMaxRank);
  const Format format = to_format(layout);
  return std::make_unique<Tensor>(from_halide(type),
                                  logical_shape({extents.begin(), extents.end()}, format), format);
}

Owner describe_like(const Tensor& source, Format format) {
  return std::make_unique<Tensor>(source.dtype(), source.shape(), format);
}

void check(MapType type) {
  if (type != MAP_TENSOR_WRITE && type != MAP_TENSOR_READ)
    fail(ErrorKind::value, "unknown MapType ", int{type});
}

constexpr Tensor* kNoTensor = nullptr;

int copy(Tensor* target, const Tensor* source) {
  convert(need(target, "target").data(), need(source, "source").data());
  return 1;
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
    Owner result = new_owner(shape, shapeSize, elementType, type);
    result->allocate(current_device());
    return result.release();
  });
}

Tensor* Tensor_createWith(const int* shape, size_t shapeSize, halide_type_t elementType, void* data,
                          DimensionType type) {
  return guard_or(kNoTensor, [&] {
    Owner result = new_owner(shape, shapeSize, elementType, type);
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

alnico_tensor* alnico_tensor_from_mnn(Tensor* tensor, DimensionType axes) {
  return with<alnico_tensor*>(tensor, nullptr, [&](Tensor& self) {
    if (to_format(axes) == Format::nc4hw4)
      fail(ErrorKind::value, "expected the axes of TENSORFLOW or CAFFE");
    check_aligned(self.memory(), self.dtype());
    return new alnico_tensor(self.data(), to_format(axes));
  });
}
