// What gradient rules share.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

extern const Op stop_gradient;  // x: a view of it, which counts as a constant
extern const Op sum_to;         // x; shape, which broadcasts to that of x

// Does nothing if the shape is surely the same.
Value sum_to_shape(const Value& x, const Dims& shape);

// A node, and a view of one element.
Value zeros(const Type& type);
inline Value zeros_like(const Value& x) { return zeros(x.type()); }

// The complex conjugate, without a copy of what is real.
Value conjugate(const Value& x);

}  // namespace alnico::ops
