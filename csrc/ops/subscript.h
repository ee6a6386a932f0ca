// NumPy's indexing, x[key], in terms of views, `take` and `scatter`.
#pragma once

#include <span>

#include "ir/op.h"
#include "ops/reduce_mode.h"

namespace alnico::ops {

struct NewAxis {};
struct Ellipsis {};
struct Slice {
  Attr start = {}, stop = {}, step = {};  // Each is an integer or None.
};
// One entry of a key. A value is a mask or an array of indices.
using Subscript = std::variant<Dim, Slice, NewAxis, Ellipsis, Value>;

// A key resolved against a tensor. It emits operations, so a scope should name the graph.
class Selection {
 public:
  Selection(const Value& x, std::span<const Subscript> key);

  // The view of x that the integers, slices and new axes give. The arrays select from it.
  const Value& view() const { return view_; }
  bool has_arrays() const { return !arrays_.empty(); }

  // x[key].
  Value read() const;

  // Writing to the elements that the arrays select, or combining them as `scatter` does.
  struct Write {
    Call call;
    Value target;  // The operand that the call's result replaces: the view, rearranged.
  };
  Write write(const Value& values, Reduce reduce = Reduce::none) const;
  // What the view holds after that write.
  Value after(const Write& write) const;

 private:
  struct Array {
    Value value;
    int axis, rank;  // The axes of the view that it consumes.
  };

  void add_array(Value array, int axis);
  // The view, with the consumed axes merged into one.
  Value merged() const;
  // The selected positions along that axis.
  Value positions() const;

  Value view_;
  std::vector<Array> arrays_;
  int axis_ = 0;            // Where the merged axis lies.
  Shape consumed_, order_;  // The order of the view's axes brings the consumed ones together.
};

// x, values, an index array for each leading axis; accumulate. A copy with x[indices] written.
extern const Op index_put;

}  // namespace alnico::ops
