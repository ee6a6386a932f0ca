// Tensors on any device: making them, and copying between them.
#pragma once

#include <span>

#include "core/function_ref.h"
#include "core/tensor.h"

namespace alnico {

// The memory of a device other than the CPU. Its work runs in the order in which it was given, and
// may still be under way when a call returns.
class DeviceMemory {
 public:
  // Uninitialised. `layout` is dense.
  virtual Tensor empty(Layout layout) const = 0;
  // As `alnico::copy`. One of the two is on this device, and the other there or on the host.
  virtual void copy(const Tensor& target, const Tensor& source) const = 0;
  // Waits for all work, and raises any error that it met.
  virtual void synchronize() const = 0;

  // A device that can tell which work failed overrides the next two, so that an error reaches only
  // those who use the results. This waits until the tensors are written, and raises the errors of
  // the work behind them.
  virtual void finish(std::span<const Tensor>) const { synchronize(); }
  // The same, but it waits only if that work could fail or other threads could not yet rely on it.
  virtual void wait_if_pending(std::span<const Tensor>) const { synchronize(); }

  // Calls `work` and waits for all that it gave the device, which may run beside other threads'.
  virtual void run_on_own_stream(FunctionRef<void()> work) const {
    work();
    synchronize();
  }

  // Other libraries name its memory by address, unless it has buffers that are objects. Then these
  // give a storage's buffer, and the storage of a buffer that `owner` lends.
  virtual void* buffer_of(const Storage&) const { return nullptr; }
  virtual std::shared_ptr<Storage> storage_of(void* /*buffer*/,
                                              std::shared_ptr<void> /*owner*/) const {
    return nullptr;
  }
  // As `shared_with_host`.
  virtual Tensor map(const Tensor&) const { return {}; }

 protected:
  ~DeviceMemory() = default;
};

// The runtime installs the finder when the library loads. It fails for a device that is not usable.
void set_memory_finder(const DeviceMemory& (*finder)(Device));
const DeviceMemory& memory_of(Device device);

inline bool is_host(const Tensor& tensor) { return tensor.device() == Device(); }

Tensor empty_on(Device device, Layout layout);

// Copies between tensors of one type and shape that do not overlap, with any strides and devices.
// Host memory is free to use on return.
void copy(const Tensor& target, const Tensor& source);

// As those of `DeviceMemory`, for any device.
void finish(Device device, std::span<const Tensor> tensors);
void wait_if_pending(Device device, std::span<const Tensor> tensors);
void run_on_own_stream(Device device, FunctionRef<void()> work);

// The tensor itself if it is there. A copy keeps its order of axes, and what repeats stays
// repeated.
Tensor to_device(const Tensor& tensor, Device device);
inline Tensor to_host(const Tensor& tensor) { return to_device(tensor, {}); }

// The same memory as a host tensor, once the work on it is done. Null if the host cannot reach it.
Tensor shared_with_host(const Tensor& tensor);

// Where a tensor's first element lies, as other libraries name it.
struct Location {
  void* memory;        // An address, or a Metal buffer.
  int64_t offset = 0;  // In bytes.
};
Location locate(const Tensor& tensor);
// A view of memory that `owner`, which may be null, keeps alive.
Tensor adopt(Device device, Location first, Layout layout, Access access,
             std::shared_ptr<void> owner);

}  // namespace alnico
