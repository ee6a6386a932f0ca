// Operations that rearrange elements.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// Views.
extern const Op reshape;           // x; shape, in which one size may be -1
extern const Op permute_dims;      // x; axes
extern const Op broadcast_to;      // x; shape
extern const Op slice;             // x; axis, start, stop, step, as in Python
extern const Op pick;              // x; axis, index: one slice, without its axis
extern const Op unfold;            // x; axis, size, step: windows along a new last axis
extern const Op expand_dims;       // x; axes, which are positions in the result
extern const Op squeeze;           // x; axes
extern const Op matrix_transpose;  // x

extern const Op copy;    // x: a new row-major tensor
extern const Op concat;  // any number of tensors; axis
extern const Op pad;     // x, value; before, after, with one count per axis

// parts; shape, starts (a position for each part), steps. Zeros, except that each part lies at
// every `steps` from its start. Parts do not overlap.
extern const Op interleave;

// All elements along one axis.
inline Value flatten(const Value& x) { return reshape({x}, {{"shape", Dims{product(x.shape())}}}); }

// Whether two shapes differ whatever their unknown sizes are.
inline bool shapes_differ(const Dims& a, const Dims& b) {
  return !std::ranges::equal(a, b, [](const Dim& x, const Dim& y) { return !surely_differ(x, y); });
}

// The permutation that undoes another.
inline Shape inverse_order(const Shape& order) {
  Shape inverse = order;
  for (int i = 0; i < order.size(); ++i) inverse[order[i]] = i;
  return inverse;
}

// A Python slice resolved against an axis.
struct SliceRange {
  Dim start, length;
  int64_t step;
};
SliceRange resolve_slice(const Dim& size, const Attrs& attrs);

}  // namespace alnico::ops
