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

  // Without gaps, and with its axes nested in `order`.
  static Readable in_order(const View& view, const Shape& order) {
    return {view, view.permuted(order).is_contiguous(), order};
  }

  // With adjacent elements along the last axis.
  static Readable rows(const View& view) {
    return {view, view.shape.back() <= 1 || view.strides.back() == 1, axis_range(0, view.rank())};
  }

  // The same, for rows that are read a piece of each at a time. Those of a copy are an odd number
  // of cache lines apart, so that the pieces do not compete for a few sets.
  static Readable spaced_rows(const View& view) {
    constexpr int64_t kLine = kAlignment / sizeof(float);
    if (view.shape.back() < 8 * kLine || view.strides.back() == 1) return rows(view);
    Shape padded = view.shape;
    padded.back() = (ceil_div(padded.back(), kLine) | 1) * kLine;
    const Layout whole = Layout::contiguous(view.dtype, padded);
    Readable result(view, true, {});
    result.buffer_ = Buffer(whole.bytes());
    static_cast<View&>(result) = {whole.sliced(view.rank() - 1, 0, view.shape.back()),
                                  result.buffer_.data()};
    copy(result, view);
    return result;
  }

 private:
  Buffer buffer_;
};

}  // namespace alnico::cpu
