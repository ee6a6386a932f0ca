#include "ops/elementwise.h"

namespace alnico::ops {
namespace {

template <Kinds kinds>
Types infer_predicate(Call& call) {
  call.promote(kinds);
  return broadcast_result(call, DType::bool_);
}

Types infer_abs(Call& call) {
  const DType dtype = call.promote();
  if (!is_kind(dtype, kComplex)) return broadcast_result(call, dtype);
  return broadcast_result(call, dtype == DType::complex64 ? DType::float32 : DType::float64);
}

Types infer_where(Call& call) {
  require_kind("a condition", call[0].dtype(), kBool);
  return broadcast_result(call, call.promote(kAnyKind, 1));
}

OpRecord primitive(std::string_view name, int arity, Types (*infer)(Call&)) {
  return {.name = name, .inputs = {arity}, .infer = infer, .elementwise = true};
}

OpRecord shorthand(std::string_view name, int arity, Values (*decompose)(const Call&)) {
  return {.name = name, .inputs = {arity}, .decompose = decompose};
}

template <const Op& op>
Values swapped(const Call& call) {
  return {op({call[1], call[0]})};
}

template <const Op& op>
Values on_truth(const Call& call) {
  Values truths;
  for (const Value& input : call.inputs) truths.push_back(cast(input, DType::bool_));
  return {op(truths)};
}

}  // namespace

Types broadcast_result(const Call& call, DType dtype) {
  Types results;
  Dims& shape = results.emplace_back(Type{dtype, call[0].shape()}).shape;
  for (int i = 1; i < call.inputs.size(); ++i) {
    if (call[i].shape() != shape) shape = broadcast_shapes(shape, call[i].shape());
  }
  return results;
}

const Op add = primitive("add", 2, infer_elementwise<kAnyKind>);
const Op subtract = primitive("subtract", 2, infer_elementwise<kNumeric>);
const Op multiply = primitive("multiply", 2, infer_elementwise<kAnyKind>);
const Op divide = primitive("divide", 2, infer_elementwise<kInexact>);
const Op floor_divide = primitive("floor_divide", 2, infer_elementwise<kReal>);
const Op remainder = primitive("remainder", 2, infer_elementwise<kReal>);
const Op pow = primitive("pow", 2, infer_elementwise<kNumeric>);
const Op maximum = primitive("maximum", 2, infer_elementwise<kOrdered>);
const Op minimum = primitive("minimum", 2, infer_elementwise<kOrdered>);

const Op equal = primitive("equal", 2, infer_predicate<kAnyKind>);
const Op not_equal = primitive("not_equal", 2, infer_predicate<kAnyKind>);
const Op less = primitive("less", 2, infer_predicate<kOrdered>);
const Op less_equal = primitive("less_equal", 2, infer_predicate<kOrdered>);
const Op greater = shorthand("greater", 2, swapped<less>);
const Op greater_equal = shorthand("greater_equal", 2, swapped<less_equal>);

const Op bitwise_and = primitive("bitwise_and", 2, infer_elementwise<kIntegral>);
const Op bitwise_or = primitive("bitwise_or", 2, infer_elementwise<kIntegral>);
const Op bitwise_xor = primitive("bitwise_xor", 2, infer_elementwise<kIntegral>);
const Op bitwise_invert = primitive("bitwise_invert", 1, infer_elementwise<kIntegral>);
const Op logical_and = shorthand("logical_and", 2, on_truth<bitwise_and>);
const Op logical_or = shorthand("logical_or", 2, on_truth<bitwise_or>);
const Op logical_xor = shorthand("logical_xor", 2, on_truth<bitwise_xor>);
const Op logical_not = shorthand("logical_not", 1, on_truth<bitwise_invert>);

const Op negative = primitive("negative", 1, infer_elementwise<kNumeric>);
const Op abs = primitive("abs", 1, infer_abs);
const Op floor = primitive("floor", 1, infer_elementwise<kReal>);
const Op ceil = primitive("ceil", 1, infer_elementwise<kReal>);
const Op round = primitive("round", 1, infer_elementwise<kNumeric>);
const Op trunc = primitive("trunc", 1, infer_elementwise<kReal>);
const Op isnan = primitive("isnan", 1, infer_predicate<kAnyKind>);

const Op sqrt = primitive("sqrt", 1, infer_elementwise<kInexact>);
const Op exp = primitive("exp", 1, infer_elementwise<kInexact>);
const Op log = primitive("log", 1, infer_elementwise<kInexact>);
const Op tanh = primitive("tanh", 1, infer_elementwise<kInexact>);
const Op erf = primitive("erf", 1, infer_elementwise<kFloat>);
const Op sin = primitive("sin", 1, infer_elementwise<kInexact>);
const Op cos = primitive("cos", 1, infer_elementwise<kInexact>);
const Op square =
    shorthand("square", 1, [](const Call& call) -> Values { return {call[0] * call[0]}; });
const Op reciprocal =
    shorthand("reciprocal", 1, [](const Call& call) -> Values { return {1 / call[0]}; });

const Op where = primitive("where", 3, infer_where);

}  // namespace alnico::ops
