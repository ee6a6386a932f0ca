#pragma once

#include "core/copy.h"
#include "core/memory.h"

namespace alnico::cpu {

// A view in a layout that a kernel can read: the view itself if it is in one, and otherwise a copy.
class Readable : public View {
 public:
  // Copies to a dense layout in `order` unless `usable`.
  Readable(const View& view, bool usable, const Shape& order) : View(view) {
    if (usable) return;
    buffer_ = Buffer(view.bytes());
    static_cast<View&>(*this) = {Layout::dense(view.dtype, view.shape, order), buffer_.data()};
    copy(*this, view);
  }

  static Readable contiguous(const View& view) {
    return {view, view.is_contiguous(), axis_range(0, view.rank())};
  }

  // With adjacent elements along the last axis.
  static Readable rows(const View& view) {
    return {view, view.shape.back() <= 1 || view.strides.back() == 1, axis_range(0, view.rank())};
  }

 private:
  Buffer buffer_;
};

}  // namespace alnico::cpu
