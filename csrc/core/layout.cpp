#include "core/layout.h"

#include <cstdlib>

namespace alnico {

Layout Layout::contiguous(DType dtype, const Shape& shape) {
  return dense(dtype, shape, axis_range(0, shape.size()));
}

Layout Layout::dense(DType dtype, const Shape& shape, const Shape& order) {
  Layout layout{dtype, shape, shape};
  int64_t stride = 1;
  for (int i = order.size() - 1; i >= 0; --i) {
    layout.strides[order[i]] = stride;
    stride = checked_multiply(stride, std::max<int64_t>(shape[order[i]], 1));
  }
  return layout;
}

bool Layout::is_contiguous() const {
  int64_t expected = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != expected) return shape.contains(0);
    expected *= shape[axis];
  }
  return true;
}

bool Layout::has_strides_of(const Layout& other) const {
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != other.strides[axis]) return shape.contains(0);
  }
  return true;
}

Shape Layout::memory_order() const {
  Shape places;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != 0) places.push_back(axis);
  }
  Shape sorted = places;
  std::ranges::sort(sorted, {},
                    [&](int64_t axis) { return std::pair(-std::abs(strides[axis]), axis); });
  Shape order = axis_range(0, rank());
  for (int i = 0; i < places.size(); ++i) order[places[i]] = sorted[i];
  return order;
}

Layout Layout::permuted(const Shape& axes) const {
  return {dtype, select(shape, axes), select(strides, axes), offset};
}

Layout Layout::broadcast_to(const Shape& target) const {
  Layout result{dtype, target, Shape(target.size(), 0), offset};
  const int added = target.size() - rank();
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == target[added + axis]) result.strides[added + axis] = strides[axis];
  }
  return result;
}

Layout Layout::sliced(int axis, int64_t start, int64_t length, int64_t step) const {
  Layout result = *this;
  result.shape[axis] = length;
  if (!result.shape.contains(0)) result.offset += start * strides[axis];
  if (length > 1) result.strides[axis] *= step;
  return result;
}

std::optional<Layout> Layout::reshaped(const Shape& target) const {
  Layout result = contiguous(dtype, target);
  result.offset = offset;
  if (is_contiguous()) return result;

  // Walk both shapes from the inside. Each new axis is cut from a run of evenly spaced elements,
  // which grows by an old axis whenever it does not divide.
  int source = rank() - 1;
  int64_t run = 1, stride = 1;
  for (int axis = target.size() - 1; axis >= 0; --axis) {
    for (; run % target[axis] != 0; --source) {
      if (shape[source] == 1) continue;
      if (run == 1) stride = strides[source];
      if (strides[source] != stride * run) return std::nullopt;
      run *= shape[source];
    }
    result.strides[axis] = stride;
    stride *= target[axis];
    run /= target[axis];
  }
  return result;
}

Layout Layout::without_repeats() const {
  Layout result = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    if (strides[axis] == 0 && shape[axis] > 1) result.shape[axis] = 1;
  }
  return result;
}

}  // namespace alnico
