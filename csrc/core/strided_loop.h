#pragma once

#include <array>

#include "core/shape.h"

namespace alnico {

// Walks N strided operands of one shape together, in row-major order. Axes that every operand
// crosses evenly are merged, so one loop serves all ranks and views.
template <int N>
class StridedLoop {
 public:
  using Offsets = std::array<int64_t, N>;
  struct Axis {
    int64_t length;
    Offsets strides;
  };

  StridedLoop(const Shape& shape, const std::array<const Shape*, N>& strides) {
    for (int i = 0; i < shape.size(); ++i) {
      size_ *= shape[i];
      if (shape[i] == 1) continue;
      Axis axis{shape[i], {}};
      bool merges = !axes_.empty();
      for (int k = 0; k < N; ++k) {
        axis.strides[k] = (*strides[k])[i];
        merges = merges && axes_.back().strides[k] == axis.strides[k] * axis.length;
      }
      if (merges) {
        axes_.back() = {axes_.back().length * axis.length, axis.strides};
      } else {
        axes_.push_back(axis);
      }
    }
    if (axes_.empty()) axes_.push_back({1, {}});
  }

  int64_t size() const { return size_; }
  const SmallVector<Axis, 4>& axes() const { return axes_; }
  const Axis& inner() const { return axes_.back(); }
  // The axis outside that, if there is one.
  const Axis& rows() const { return axes_[std::max(axes_.size() - 2, 0)]; }

  // The offset in each operand of the element at a row-major position.
  Offsets at(int64_t position) const {
    Offsets offsets{};
    for (int i = axes_.size() - 1; i > 0; --i) {
      advance(offsets, axes_[i], position % axes_[i].length);
      position /= axes_[i].length;
    }
    advance(offsets, axes_[0], position);
    return offsets;
  }

  // Calls `body(offsets, count)` for each run along the inner axis within positions [begin, end).
  template <class Body>
  void for_each_run(int64_t begin, int64_t end, Body&& body) const {
    if (begin >= end) return;
    Offsets offsets = at(begin);
    const int last = axes_.size() - 1;
    if (last == 0) return body(offsets, end - begin);

    const Axis& rows = axes_[last - 1];
    int64_t column = begin % inner().length;
    int64_t row = begin / inner().length % rows.length;
    while (true) {
      const int64_t count = std::min(inner().length - column, end - begin);
      body(offsets, count);
      begin += count;
      if (begin == end) return;
      if (++row < rows.length) {
        advance(offsets, inner(), -column);
        advance(offsets, rows, 1);
      } else {
        offsets = at(begin);
        row = 0;
      }
      column = 0;
    }
  }

  // The same with `body(offsets, rows, count)`, for as many whole runs as follow along `rows()`.
  template <class Body>
  void for_each_block(int64_t begin, int64_t end, Body&& body) const {
    if (begin < end && axes_.size() == 1) return body(at(begin), 1, end - begin);
    while (begin < end) {
      const int64_t length = inner().length, row = begin / length, column = begin - row * length;
      const int64_t count = std::min(length - column, end - begin);
      const int64_t height =
          count < length ? 1
                         : std::min((end - begin) / length, rows().length - row % rows().length);
      body(at(begin), height, count);
      begin += height * count;
    }
  }

 private:
  static void advance(Offsets& offsets, const Axis& axis, int64_t steps) {
    for (int k = 0; k < N; ++k) offsets[k] += steps * axis.strides[k];
  }

  SmallVector<Axis, 4> axes_;
  int64_t size_ = 1;
};

}  // namespace alnico
