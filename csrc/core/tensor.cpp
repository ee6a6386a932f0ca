#include "core/tensor.h"

#include <cstring>

#include "core/device_memory.h"
#include "core/element.h"

namespace alnico {
namespace {

struct OwnedStorage : Storage {
  explicit OwnedStorage(int64_t size) : buffer(size) {
    data = buffer.data();
    bytes = size;
  }
  Buffer buffer;
};

struct BorrowedStorage : Storage {
  std::shared_ptr<void> owner;
};

// The elements that a layout reaches, as a half-open range.
std::pair<int64_t, int64_t> extent(const Layout& layout) {
  if (layout.shape.contains(0)) return {0, 0};
  int64_t first = layout.offset, last = layout.offset;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    const int64_t reach = checked_multiply(layout.shape[axis] - 1, layout.strides[axis]);
    int64_t& end = reach < 0 ? first : last;
    end = checked_add(end, reach);
  }
  return {first, checked_add(last, 1)};
}

}  // namespace

Storage::~Storage() = default;

Tensor::Tensor(std::shared_ptr<Storage> storage, Layout layout)
    : storage_(std::move(storage)), layout_(std::move(layout)) {
  const auto [first, last] = extent(layout_);
  if (first < 0 || checked_multiply(last, size_of(dtype())) > storage_->bytes) {
    fail(ErrorKind::value, "a view of shape ", shape(), " with element strides ", layout_.strides,
         " reaches outside its storage of ", storage_->bytes, " bytes");
  }
}

Tensor Tensor::empty(Layout layout) {
  Tensor tensor;
  tensor.storage_ = std::make_shared<OwnedStorage>(layout.bytes());
  tensor.layout_ = std::move(layout);
  return tensor;
}

Tensor Tensor::from_host(DType dtype, const Shape& shape, const void* elements) {
  Tensor tensor = empty(dtype, shape);
  if (tensor.storage_->bytes > 0) std::memcpy(tensor.data(), elements, tensor.storage_->bytes);
  return tensor;
}

Tensor Tensor::borrow(void* first, Layout layout, Access access, std::shared_ptr<void> owner) {
  layout.offset = 0;
  const auto [low, high] = extent(layout);
  auto storage = std::make_shared<BorrowedStorage>();
  storage->bytes =
      checked_multiply(checked_add(high, checked_multiply(low, -1)), size_of(layout.dtype));
  storage->data = static_cast<std::byte*>(first) + low * size_of(layout.dtype);
  storage->access = access;
  storage->owner = std::move(owner);
  layout.offset = -low;
  return {std::move(storage), std::move(layout)};
}

Tensor Tensor::clone() const {
  Tensor result = empty_on(device(), Layout::contiguous(dtype(), shape()));
  copy(result, *this);
  return result;
}

Tensor Tensor::frozen() const {
  if (storage_->access == Access::frozen) return *this;
  const Tensor compact = with(layout_.without_repeats()).clone();
  compact.storage_->access = Access::frozen;
  return compact.with(compact.layout_.broadcast_to(shape()));
}

double Tensor::item() const {
  if (!is_host(*this)) return to_host(*this).item();
  return visit_dtype(dtype(), [&]<class T>() { return convert<double>(*data<T>()); });
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  const auto span = [](const Tensor& x) {
    const auto [first, last] = extent(x.layout());
    const auto base = reinterpret_cast<uintptr_t>(x.storage()->data);
    return std::pair(base + first * size_of(x.dtype()), base + last * size_of(x.dtype()));
  };
  if (a.device() != b.device() || a.size() == 0 || b.size() == 0) return false;
  const auto x = span(a), y = span(b);
  return x.first < y.second && y.first < x.second;
}

}  // namespace alnico
