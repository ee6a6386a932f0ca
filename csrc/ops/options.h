// Checks of attributes that several families of operations share.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// An attribute that holds `count` integers, or one for all. Each must be at least `least`.
Dims per_axis(const Attrs& attrs, std::string_view name, int count, int64_t least);

// Fails unless an operand may have the given shape.
void require_shape(std::string_view what, const Value& value, const Dims& shape);

// The value of an operand that is a plain number.
std::optional<double> number(const Value& value);

// The axes of a tensor in a named layout, such as "nhwc", and their order in a standard one. The
// name may leave out the letters in `optional`, whose axes then have size 1.
class NamedLayout {
 public:
  // An attribute of None names the standard layout.
  NamedLayout(const Attrs& attrs, std::string_view name, std::string standard,
              std::string_view optional);

  // For each axis in this layout, its position in the standard one.
  const Shape& axes() const { return axes_; }
  Value to_standard(std::string_view what, const Value& x) const;
  Value from_standard(const Value& x) const;

 private:
  std::string name_;
  Shape axes_, absent_;
};

// Layouts of images, whose standard is "nchw", and of filters, whose first two letters are given.
NamedLayout data_layout(const Attrs& attrs, int spatial_axes);
NamedLayout weight_layout(const Attrs& attrs, int spatial_axes, std::string_view leading);

}  // namespace alnico::ops
