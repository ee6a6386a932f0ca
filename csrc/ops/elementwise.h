// Operations on each element of broadcast operands. They follow the Array API.
#pragma once

#include "ir/op.h"

namespace alnico {
namespace ops {

extern const Op add, subtract, multiply, divide, floor_divide, remainder, pow, maximum, minimum;
extern const Op equal, not_equal, less, less_equal, greater, greater_equal;
extern const Op bitwise_and, bitwise_or, bitwise_xor, bitwise_invert;
extern const Op logical_and, logical_or, logical_xor, logical_not;
extern const Op negative, abs, floor, ceil, round, trunc, isnan;
extern const Op sqrt, exp, log, tanh, erf, sin, cos, square, reciprocal;
extern const Op where;

// The shape rule of an elementwise operation on operands of the given kinds.
Types broadcast_result(const Call& call, DType dtype);
template <Kinds kinds>
Types infer_elementwise(Call& call) {
  return broadcast_result(call, call.promote(kinds));
}

}  // namespace ops

inline Value operator+(const Value& a, const Value& b) { return ops::add({a, b}); }
inline Value operator-(const Value& a, const Value& b) { return ops::subtract({a, b}); }
inline Value operator*(const Value& a, const Value& b) { return ops::multiply({a, b}); }
inline Value operator/(const Value& a, const Value& b) { return ops::divide({a, b}); }
inline Value operator-(const Value& a) { return ops::negative({a}); }

}  // namespace alnico
