// What the operations of sliding.h share: their attributes, and where those put the windows.
#pragma once

#include "core/function_ref.h"
#include "ir/op.h"

namespace alnico::ops {

enum class Padding { explicit_, valid, same, same_lower };

// The record of a shorthand with the attributes that all of them take, and `more`.
OpRecord windowed(std::string_view name, OpRecord::Arity inputs, Values (*decompose)(const Call&),
                  std::vector<AttrSpec> more, Attr strides = Dims{1});

int spatial_rank(const Attrs& attrs);
inline Dims spatial_sizes(const Value& x) { return x.shape().slice(2, x.rank()); }

// How windows lie over spatial axes of given sizes, with any named padding worked out.
struct WindowPlacement {
  Dims kernel, strides, dilations, before, after;
  Padding padding;

  WindowPlacement(const Attrs& attrs, const Dims& window, const Dims& sizes);

  int rank() const { return kernel.size(); }
  // The cells that so many windows span along an axis.
  Dim reach(int axis, const Dim& count) const;
  // Its strides, dilations and pads, added to other attributes.
  Attrs with(Attrs more) const;

  // (batch, channels, positions..., kernel...)
  Value cells(const Value& x, const Value& fill, bool ceil_mode = false) const;
  Shape cell_axes() const { return axis_range(2 + rank(), 2 + 2 * rank()); }

  // Gives x its padding now, as the attributes "offsets" and `mode` say, and leaves none to do.
  Value take_padding(Value x, const Attrs& attrs, const Value& constant, const Attr& mode);
};

// Reduces `term` over the cells of each window. The operands broadcast to the first, whose last
// `rank` axes are the cells. Small windows are unrolled, so that loops run along the positions.
Value reduce_cells(const Op& reduction, int rank, Values operands,
                   FunctionRef<Value(const Values&)> term);

// x with all but its last axes merged, as (batch, 1, those axes).
Value as_planes(const Value& x, int rank);
// Gives a result the axes back that `as_planes` took from x.
Value from_planes(const Value& y, const Value& x);
// The row-major number of each cell of the spatial axes, as (1, 1, sizes...).
Value numbered(const Dims& sizes);

}  // namespace alnico::ops
