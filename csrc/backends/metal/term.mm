#include "backends/metal/term.h"

#include "backends/metal/arrange.h"

namespace alnico::metal {
namespace {

Shape common_shape(const Shape& a, const Shape& b) {
  return to_shape(broadcast_shapes(to_dims(a), to_dims(b)));
}

bool is(Kinds kinds, const Operand& a, const Operand& b) {
  return (a.number ? b : a).term.is(kinds);
}

template <class Function>
Term linear(Function function, const Operand& a, const Operand& b) {
  const auto [x, y, shape] = align(a, b);
  return by_parts({x, y}, [&](const Terms& parts) { return function(parts[0], parts[1]); });
}

template <class Function>
Term compare(Function function, const Operand& a, const Operand& b) {
  const auto [x, y, shape] = align(a, b);
  const DType dtype = x.is(kBool) ? DType::int8 : x.dtype;
  const Term result = function(cast(x, dtype), cast(y, dtype));
  return result.with(result.tensor, DType::bool_);
}

// MPSGraph lacks bitwise operations on 64 bits, so those work on the 32-bit words.
template <class Function>
Term bitwise(Function function, const Operand& a, const Operand& b) {
  const auto [x, y, shape] = align(a, b);
  if (size_of(x.dtype) < 8) return function(x, y);
  return from_words(function(to_words(broadcast(x, shape)), to_words(broadcast(y, shape))), x.dtype,
                    shape);
}

}  // namespace

Term Term::with(MPSGraphTensor* other, DType type, Shape sizes) const {
  if (!other) fail(ErrorKind::runtime, "MPSGraph gave no tensor of type ", type, sizes);
  return {graph, other, type, std::move(sizes)};
}

// Always from bytes, since a scalar constant passes through a double.
Term constant(MPSGraph* graph, const Tensor& tensor) {
  const Tensor distinct = tensor.with(tensor.layout().without_repeats()).contiguous();
  NSData* data = [NSData dataWithBytes:distinct.data() length:distinct.layout().bytes()];
  MPSGraphTensor* made = [graph constantWithData:data
                                           shape:to_mps(distinct.shape())
                                        dataType:to_mps(tensor.dtype())];
  return broadcast(Term{graph}.with(made, tensor.dtype(), distinct.shape()), tensor.shape());
}

Term scalar(MPSGraph* graph, DType dtype, const Value& number) {
  return constant(graph, alnico::cast(number, dtype).tensor());
}

Term identity(const Term& x) { return ALNICO_UNARY(identity)(x); }

Term cast(const Term& x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (dtype == DType::bool_) return not_equal(x, 0);
  return x.with([x.graph castTensor:x.tensor toType:to_mps(dtype) name:nil], dtype);
}

Term bitcast(const Term& x, DType dtype) {
  if (x.dtype == dtype) return x;
  Shape shape = x.shape;
  if (!shape.empty()) shape.back() = shape.back() * size_of(x.dtype) / size_of(dtype);
  return x.with([x.graph reinterpretCastTensor:x.tensor toType:to_mps(dtype) name:nil], dtype,
                shape);
}

Term to_words(const Term& x) { return bitcast(reshape(x, {x.size(), 1}), DType::uint32); }

Term from_words(const Term& words, DType dtype, const Shape& shape) {
  return reshape(bitcast(words, dtype), shape);
}

Term real(const Term& x) {
  return x.with([x.graph realPartOfTensor:x.tensor name:nil], DType::float32);
}

Term imag(const Term& x) {
  return x.with([x.graph imaginaryPartOfTensor:x.tensor name:nil], DType::float32);
}

Term complex(const Term& real, const Term& imag) {
  const auto [x, y, shape] = align(cast(real, DType::float32), cast(imag, DType::float32));
  return x.with([x.graph complexTensorWithRealTensor:broadcast(x, shape).tensor
                                     imaginaryTensor:broadcast(y, shape).tensor
                                                name:nil],
                DType::complex64, shape);
}

Term by_parts(const Terms& terms, FunctionRef<Term(const Terms&)> function) {
  if (!terms[0].is(kComplex)) return function(terms);
  Terms reals, imags;
  for (const Term& term : terms) {
    reals.push_back(real(term));
    imags.push_back(imag(term));
  }
  return complex(function(reals), function(imags));
}

std::tuple<Term, Term, Shape> align(const Operand& a, const Operand& b) {
  const Term x = a.number ? scalar(b.term.graph, b.term.dtype, a.number) : a.term;
  const Term y = b.number ? scalar(x.graph, x.dtype, b.number) : b.term;
  if (x.dtype != y.dtype || !x.tensor || !y.tensor)
    fail(ErrorKind::runtime, "MPSGraph cannot combine ", x.dtype, x.shape, " and ", y.dtype,
         y.shape);
  return {x, y, common_shape(x.shape, y.shape)};
}

Term operator+(const Operand& a, const Operand& b) {
  return is(kBool, a, b) ? a | b : linear(ALNICO_BINARY(addition), a, b);
}

Term operator-(const Operand& a, const Operand& b) {
  return linear(ALNICO_BINARY(subtraction), a, b);
}

Term operator*(const Operand& a, const Operand& b) {
  return is(kBool, a, b) ? a & b : ALNICO_BINARY(multiplication)(a, b);
}

Term operator/(const Operand& a, const Operand& b) { return ALNICO_BINARY(division)(a, b); }

Term operator-(const Term& x) {
  if (x.is(kInteger)) return 0 - x;
  return by_parts({x}, [](const Terms& parts) { return ALNICO_UNARY(negative)(parts[0]); });
}

Term operator&(const Operand& a, const Operand& b) {
  return is(kBool, a, b) ? ALNICO_BINARY(logicalAND)(a, b)
                         : bitwise(ALNICO_BINARY(bitwiseAND), a, b);
}

Term operator|(const Operand& a, const Operand& b) {
  return is(kBool, a, b) ? ALNICO_BINARY(logicalOR)(a, b) : bitwise(ALNICO_BINARY(bitwiseOR), a, b);
}

Term operator^(const Operand& a, const Operand& b) {
  return is(kBool, a, b) ? ALNICO_BINARY(logicalXOR)(a, b)
                         : bitwise(ALNICO_BINARY(bitwiseXOR), a, b);
}

Term operator~(const Term& x) {
  if (x.is(kBool)) return x.with([x.graph notWithTensor:x.tensor name:nil]);
  if (size_of(x.dtype) == 8) return from_words(~to_words(x), x.dtype, x.shape);
  return ALNICO_UNARY(bitwiseNOT)(x);
}

Term equal(const Operand& a, const Operand& b) {
  if (!is(kComplex, a, b)) return compare(ALNICO_BINARY(equal), a, b);
  const auto [x, y, shape] = align(a, b);
  return equal(real(x), real(y)) & equal(imag(x), imag(y));
}

Term not_equal(const Operand& a, const Operand& b) {
  return is(kComplex, a, b) ? ~equal(a, b) : compare(ALNICO_BINARY(notEqual), a, b);
}

Term operator<(const Operand& a, const Operand& b) {
  return compare(ALNICO_BINARY(lessThan), a, b);
}

Term operator<=(const Operand& a, const Operand& b) {
  return compare(ALNICO_BINARY(lessThanOrEqualTo), a, b);
}

Term is_nan(const Term& x) {
  if (x.is(kIntegral)) return broadcast(scalar(x.graph, DType::bool_, false), x.shape);
  if (x.is(kComplex)) return is_nan(real(x)) | is_nan(imag(x));
  return x.with([x.graph isNaNWithTensor:x.tensor name:nil], DType::bool_);
}

// The plain forms drop NaN, and the others crash on integers.
Term maximum(const Operand& a, const Operand& b) {
  if (is(kBool, a, b)) return a | b;
  return is(kFloat, a, b) ? ALNICO_BINARY(maximumWithNaNPropagation)(a, b)
                          : ALNICO_BINARY(maximum)(a, b);
}

Term minimum(const Operand& a, const Operand& b) {
  if (is(kBool, a, b)) return a & b;
  return is(kFloat, a, b) ? ALNICO_BINARY(minimumWithNaNPropagation)(a, b)
                          : ALNICO_BINARY(minimum)(a, b);
}

Term where(const Term& condition, const Operand& a, const Operand& b) {
  const auto choose = [&](const Term& x, const Term& y) {
    return x.with([x.graph selectWithPredicateTensor:condition.tensor
                                 truePredicateTensor:x.tensor
                                falsePredicateTensor:y.tensor
                                                name:nil],
                  common_shape(condition.shape, common_shape(x.shape, y.shape)));
  };
  return linear(choose, a, b);
}

}  // namespace alnico::metal
