#include "core/device_memory.h"

#include "core/copy.h"

namespace alnico {
namespace {

const DeviceMemory& (*find_memory)(Device) = nullptr;

}  // namespace

void set_memory_finder(const DeviceMemory& (*finder)(Device)) { find_memory = finder; }
const DeviceMemory& memory_of(Device device) { return find_memory(device); }

Tensor empty_on(Device device, Layout layout) {
  return device == Device() ? Tensor::empty(std::move(layout))
                            : memory_of(device).empty(std::move(layout));
}

void copy(const Tensor& target, const Tensor& source) {
  if (is_host(target) && is_host(source)) return copy(target.view(), source.view());
  if (is_host(target)) return memory_of(source.device()).copy(target, source);
  memory_of(target.device())
      .copy(target, source.device() == target.device() ? source : to_host(source));
}

void finish(Device device, std::span<const Tensor> tensors) {
  if (device != Device()) memory_of(device).finish(tensors);
}

void wait_if_pending(Device device, std::span<const Tensor> tensors) {
  if (device != Device()) memory_of(device).wait_if_pending(tensors);
}

void run_on_own_stream(Device device, FunctionRef<void()> work) {
  device == Device() ? work() : memory_of(device).run_on_own_stream(work);
}

Tensor shared_with_host(const Tensor& tensor) {
  return is_host(tensor) ? tensor : memory_of(tensor.device()).map(tensor);
}

Location locate(const Tensor& tensor) {
  void* buffer =
      is_host(tensor) ? nullptr : memory_of(tensor.device()).buffer_of(*tensor.storage());
  if (!buffer) return {tensor.data()};
  return {buffer, tensor.size() == 0 ? 0 : tensor.layout().offset * size_of(tensor.dtype())};
}

Tensor adopt(Device device, Location first, Layout layout, Access access,
             std::shared_ptr<void> owner) {
  if (const auto storage =
          device == Device() ? nullptr : memory_of(device).storage_of(first.memory, owner)) {
    const int size = size_of(layout.dtype);
    if (first.offset % size != 0)
      fail(ErrorKind::value, "an offset of ", first.offset, " bytes is no multiple of ", size);
    layout.offset = first.offset / size;
    storage->access = access;
    return {storage, std::move(layout)};
  }
  const Tensor tensor = Tensor::borrow(static_cast<std::byte*>(first.memory) + first.offset,
                                       std::move(layout), access, std::move(owner));
  tensor.storage()->device = device;
  return tensor;
}

Tensor to_device(const Tensor& tensor, Device device) {
  if (tensor.device() == device) return tensor;
  const Layout distinct = tensor.layout().without_repeats();
  const Tensor moved =
      empty_on(device, Layout::dense(distinct.dtype, distinct.shape, distinct.memory_order()));
  copy(moved, tensor.with(distinct));
  return moved.with(moved.layout().broadcast_to(tensor.shape()));
}

}  // namespace alnico
