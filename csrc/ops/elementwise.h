// Operations on each element of broadcast operands. They follow the Array API.
#pragma once

#include "ir/op.h"

namespace alnico {
namespace ops {

extern const Op add, subtract, multiply, divide, floor_divide, remainder, pow, maximum, minimum;
extern const Op at_least, at_most;  // maximum and minimum, in whose gradients ties go to the first
extern const Op equal, not_equal, less, less_equal, greater, greater_equal;
extern const Op bitwise_and, bitwise_or, bitwise_xor, bitwise_invert;
extern const Op logical_and, logical_or, logical_xor, logical_not;
extern const Op negative, abs, floor, ceil, round, trunc, isnan;
extern const Op sqrt, exp, log, tanh, erf, sin, cos, square, reciprocal;
extern const Op expm1, log1p, log2, log10, tan, asin, acos, atan, sinh, cosh, asinh, acosh, atanh;
extern const Op atan2, hypot, copysign, nextafter, logaddexp;
extern const Op bitwise_left_shift, bitwise_right_shift;
extern const Op positive, sign, signbit, isinf, isfinite;
extern const Op real_part, imag_part;  // Of complex numbers. "real" and "imag" take any type.
extern const Op make_complex;          // real part, imaginary part; named "complex"
extern const Op conj;
extern const Op where;
extern const Op masked_fill;  // x, mask, value
extern const Op clip;         // x, lowest, highest; an infinite literal sets no bound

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
