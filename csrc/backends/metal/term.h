// A value of an MPSGraph under construction, and arithmetic on such values.
//
// MPSGraph ends the process when it meets an invalid graph, and does not promote. So a term carries
// its type and shape, and these functions check them. They also take bool and complex terms.
#pragma once

#include "backends/metal/objc.h"

namespace alnico::metal {

// It lives as long as its graph.
struct Term {
  MPSGraph* graph = nil;
  MPSGraphTensor* tensor = nil;  // Nil if there are no elements.
  DType dtype = DType::float32;
  Shape shape = {};
  // Whether it is a reshape of a tensor with over four axes, of which several have size 1. macOS 27
  // aborts when it fuses such a reshape into a matrix product.
  bool hides_unit_axes = false;

  int rank() const { return shape.size(); }
  int64_t size() const { return element_count(shape); }
  bool is(Kinds kinds) const { return is_kind(dtype, kinds); }

  // Another tensor of the same graph, which differs from this one only as given.
  Term with(MPSGraphTensor* other) const { return with(other, dtype, shape); }
  Term with(MPSGraphTensor* other, DType type) const { return with(other, type, shape); }
  Term with(MPSGraphTensor* other, Shape sizes) const {
    return with(other, dtype, std::move(sizes));
  }
  Term with(MPSGraphTensor* other, DType type, Shape sizes) const;
};
using Terms = SmallVector<Term, 4>;

// A term, or a number that takes the type of the term it meets.
struct Operand {
  Operand(Term given) : term(std::move(given)) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T given) : number(given) {}

  Term term;
  Value number;
};

// Holds a copy of a host tensor.
Term constant(MPSGraph* graph, const Tensor& tensor);
Term scalar(MPSGraph* graph, DType dtype, const Value& number);
// A new tensor with the same value.
Term identity(const Term& x);

// For values that the new type holds, except that integers wrap.
Term cast(const Term& x, DType dtype);
Term bitcast(const Term& x, DType dtype);
// 64-bit integers as uint32 of shape (count, 2), with the low word first; and the way back.
Term to_words(const Term& x);
Term from_words(const Term& words, DType dtype, const Shape& shape);

Term real(const Term& x);
Term imag(const Term& x);
Term complex(const Term& real, const Term& imag);
// Applies a function to complex terms as it would be to their real and imaginary parts.
Term by_parts(const Terms& terms, FunctionRef<Term(const Terms&)> function);

Term operator+(const Operand& a, const Operand& b);
Term operator-(const Operand& a, const Operand& b);
Term operator*(const Operand& a, const Operand& b);
Term operator/(const Operand& a, const Operand& b);  // Of floats.
Term operator-(const Term& x);

Term operator&(const Operand& a, const Operand& b);
Term operator|(const Operand& a, const Operand& b);
Term operator^(const Operand& a, const Operand& b);
Term operator~(const Term& x);

Term equal(const Operand& a, const Operand& b);
Term not_equal(const Operand& a, const Operand& b);
Term operator<(const Operand& a, const Operand& b);
Term operator<=(const Operand& a, const Operand& b);
inline Term operator>(const Operand& a, const Operand& b) { return b < a; }
inline Term operator>=(const Operand& a, const Operand& b) { return b <= a; }
Term is_nan(const Term& x);

// These keep a NaN on either side.
Term maximum(const Operand& a, const Operand& b);
Term minimum(const Operand& a, const Operand& b);
Term where(const Term& condition, const Operand& a, const Operand& b);

// Gives both operands as terms, and their common shape.
std::tuple<Term, Term, Shape> align(const Operand& a, const Operand& b);

// The functions that MPSGraph's methods of these families stand for.
#define ALNICO_UNARY(method)                                       \
  [](const ::alnico::metal::Term& x) {                             \
    return x.with([x.graph method##WithTensor:x.tensor name:nil]); \
  }
#define ALNICO_BINARY(method)                                                                     \
  [](const ::alnico::metal::Operand& first, const ::alnico::metal::Operand& second) {             \
    const auto [x, y, shape] = align(first, second);                                              \
    return x.with([x.graph method##WithPrimaryTensor:x.tensor secondaryTensor:y.tensor name:nil], \
                  shape);                                                                         \
  }

}  // namespace alnico::metal
