// How back ends arrange results in memory. An order lists axes, outermost first.
#pragma once

#include <algorithm>
#include <functional>

#include "core/layout.h"

namespace alnico {

// Whether the elements leave no gaps, in some order of axes.
inline bool is_dense(const Layout& layout) {
  return layout.permuted(layout.memory_order()).is_contiguous();
}

// Row-major, except that one axis is innermost.
inline Shape with_innermost(int axis, int rank) {
  Shape order = axis_range(0, rank);
  order.erase(axis);
  order.push_back(axis);
  return order;
}

inline Shape channels_last(int rank) { return with_innermost(1, rank); }

// The order of `model`, if that has this rank and its last axis innermost, and otherwise row-major.
// Attention's result follows its queries in this way, so that merging the heads is only a view.
inline Shape order_with_rows(const Layout& model, int rank) {
  const Shape order = model.memory_order();
  return order.size() == rank && order.back() == rank - 1 ? order : axis_range(0, rank);
}

// The layout that stores the most elements, or the first of those.
template <class Items, class LayoutOf = std::identity>
const Layout& largest(const Items& items, LayoutOf layout_of = {}) {
  const auto stored = [&](const auto& item) {
    return std::invoke(layout_of, item).without_repeats().size();
  };
  return std::invoke(layout_of, *std::ranges::max_element(items, {}, stored));
}

// The order in which to lay out an elementwise result: that of the largest input.
template <class Items, class LayoutOf = std::identity>
Shape leading_order(const Items& inputs, const Shape& shape, LayoutOf layout_of = {}) {
  if (shape.size() < 2) return axis_range(0, shape.size());
  return largest(inputs, layout_of).broadcast_to(shape).memory_order();
}

// Part `index` of an `interleave`, given all the starts, as a view of the whole. It is not empty.
inline Layout interleaved_part(Layout whole, const Shape& part, int index, const Shape& starts,
                               const Shape& steps) {
  for (int axis = 0; axis < part.size(); ++axis)
    whole = whole.sliced(axis, starts[index * part.size() + axis], part[axis], steps[axis]);
  return whole;
}

}  // namespace alnico
