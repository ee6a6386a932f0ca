#include "runtime/transfer.h"

#include <cstdlib>

#include "core/device_memory.h"
#include "runtime/devices.h"

namespace alnico {

Tensor allocate(Device device, DType dtype, const Shape& shape) {
  const Layout layout = Layout::contiguous(dtype, shape);
  if (device != Device()) {
    constexpr double kZero[2] = {};
    const Tensor zero = to_device(Tensor::from_host(dtype, {}, kZero), device);
    return zero.with(zero.layout().broadcast_to(shape)).clone();
  }
  // Unlike the pool, calloc leaves the pages of a large block untouched until they are used.
  size_t room = checked_add(layout.bytes(), kAlignment);
  void* block = std::calloc(room, 1);
  if (!block) fail(ErrorKind::memory, "cannot allocate ", layout.bytes(), " bytes");
  std::shared_ptr<void> owner(block, std::free);
  return Tensor::borrow(std::align(kAlignment, layout.bytes(), block, room), layout,
                        Access::writable, std::move(owner));
}

Tensor attach(Device device, void* memory, DType dtype, const Shape& shape) {
  return adopt(device, {memory}, Layout::contiguous(dtype, shape), Access::writable, nullptr);
}

void transfer(const Tensor& target, const Tensor& source) {
  if (target == source) return;
  copy(target, may_overlap(target, source) ? source.clone() : source);
  finish(target.device(), {&target, 1});
}

void check_target(const Tensor& target, DType dtype, const Shape& shape) {
  if (target.dtype() != dtype)
    fail(ErrorKind::type, "expected a target of type ", dtype, ", got ", target.dtype());
  if (target.shape() != shape)
    fail(ErrorKind::value, "expected a target of shape ", shape, ", got ", target.shape());
  if (target.storage()->access != Access::writable)
    fail(ErrorKind::value, "the target is read-only");
  if (!target.layout().is_contiguous() && target.layout().without_repeats().shape != shape) {
    fail(ErrorKind::value, "the target repeats its elements");
  }
}

void overwrite(const Tensor& target, const Tensor& source) {
  check_target(target, source.dtype(), source.shape());
  transfer(target, source);
}

void synchronize(Device device, bool finish) {
  backend_for(device);
  if (finish && device != Device()) memory_of(device).synchronize();
}

}  // namespace alnico
