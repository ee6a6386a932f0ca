// Where a tensor's elements lie in memory. Eager views and the compiler's planner share these
// rules.
#pragma once

#include <cstddef>
#include <optional>

#include "core/dtype.h"
#include "core/shape.h"

namespace alnico {

struct Layout {
  DType dtype = DType::float32;
  Shape shape;
  Shape strides;       // In elements; zero and negative ones are allowed.
  int64_t offset = 0;  // In elements, from the start of the storage.

  // Row-major.
  static Layout contiguous(DType dtype, const Shape& shape);
  // Without gaps, with the axes nested in `order`, outermost first.
  static Layout dense(DType dtype, const Shape& shape, const Shape& order);

  int rank() const { return shape.size(); }
  int64_t size() const { return element_count(shape); }
  int64_t bytes() const { return checked_multiply(size(), size_of(dtype)); }

  // Both tests ignore the offset and axes of length 1, and hold for empty tensors.
  bool is_contiguous() const;
  bool has_strides_of(const Layout& other) const;

  // The axes from the longest stride to the shortest. Axes of length 1 and repeated (stride 0)
  // axes keep their places.
  Shape memory_order() const;

  // Views. Their arguments have been validated by the operation's shape rule.
  Layout permuted(const Shape& axes) const;
  Layout broadcast_to(const Shape& target) const;
  Layout sliced(int axis, int64_t start, int64_t length, int64_t step = 1) const;
  // Empty if no strides describe the new shape.
  std::optional<Layout> reshaped(const Shape& target) const;
  // Undoes broadcasting: repeated axes get length 1.
  Layout without_repeats() const;

  bool operator==(const Layout&) const = default;
};

// A layout over memory that someone else owns: what kernels read and write.
struct View : Layout {
  std::byte* base = nullptr;

  View() = default;
  View(const Layout& layout, void* memory)
      : Layout(layout), base(static_cast<std::byte*>(memory)) {}

  // The first element.
  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(base + offset * size_of(dtype));
  }

  View with(const Layout& layout) const { return {layout, base}; }
};

}  // namespace alnico
