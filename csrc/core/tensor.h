// The strided tensor: a layout over shared storage.
#pragma once

#include <memory>

#include "core/device.h"
#include "core/layout.h"
#include "core/memory.h"

namespace alnico {

enum class Access {
  writable,
  read_only,  // alnico may not write, but the owner of the memory may.
  frozen,     // Nobody writes, so a graph may share it as a constant.
};

// A block of memory on one device. Subclasses own it, each in their own way.
struct Storage {
  std::byte* data = nullptr;
  int64_t bytes = 0;
  Device device;
  Access access = Access::writable;

  virtual ~Storage();  // The key function, as in `Error`.
};

class Tensor {
 public:
  Tensor() = default;
  // Fails if an element would lie outside the storage.
  Tensor(std::shared_ptr<Storage> storage, Layout layout);

  // Uninitialised host tensors. `layout` must be dense.
  static Tensor empty(Layout layout);
  static Tensor empty(DType dtype, const Shape& shape) {
    return empty(Layout::contiguous(dtype, shape));
  }
  // A host tensor with a copy of row-major `elements`.
  static Tensor from_host(DType dtype, const Shape& shape, const void* elements);
  // A view of host memory that `owner` keeps alive. `first` is the element at index zero.
  static Tensor borrow(void* first, Layout layout, Access access, std::shared_ptr<void> owner);

  explicit operator bool() const { return storage_ != nullptr; }
  const std::shared_ptr<Storage>& storage() const { return storage_; }
  const Layout& layout() const { return layout_; }
  Device device() const { return storage_->device; }
  DType dtype() const { return layout_.dtype; }
  const Shape& shape() const { return layout_.shape; }
  int rank() const { return layout_.rank(); }
  int64_t size() const { return layout_.size(); }

  // Another view of the same storage.
  Tensor with(Layout layout) const { return {storage_, std::move(layout)}; }

  // The rest is for host tensors.
  View view() const { return {layout_, storage_->data}; }
  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(storage_->data + layout_.offset * size_of(dtype()));
  }
  // A row-major copy.
  Tensor clone() const;
  // This tensor if it is row-major, else a copy.
  Tensor contiguous() const { return layout_.is_contiguous() ? *this : clone(); }
  // This tensor if it is frozen, else a frozen copy in which broadcast axes stay broadcast.
  Tensor frozen() const;
  // The first element, converted.
  double item() const;

  // Identity: the same view of the same storage.
  bool operator==(const Tensor&) const = default;

 private:
  std::shared_ptr<Storage> storage_;
  Layout layout_;
};

// Whether the spans of memory that two tensors reach have a byte in common.
bool may_overlap(const Tensor& a, const Tensor& b);

using Tensors = SmallVector<Tensor, 3>;

}  // namespace alnico
