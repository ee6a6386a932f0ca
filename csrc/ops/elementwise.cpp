#include "ops/elementwise.h"

#include <cmath>
#include <numbers>

#include "ir/graph.h"
#include "ops/activation.h"
#include "ops/gradient.h"
#include "ops/shape.h"

namespace alnico::ops {
namespace {

template <Kinds kinds>
Types infer_predicate(Call& call) {
  call.promote(kinds);
  return broadcast_result(call, DType::bool_);
}

template <Kinds kinds>
Types infer_real_valued(Call& call) {
  const DType dtype = call.promote(kinds);
  if (!is_kind(dtype, kComplex)) return broadcast_result(call, dtype);
  return broadcast_result(call, dtype == DType::complex64 ? DType::float32 : DType::float64);
}

Types infer_complex(Call& call) {
  return broadcast_result(call, promote(call.promote(kFloat), DType::complex64));
}

Types infer_where(Call& call) {
  require_kind("a condition", call[0].dtype(), kBool);
  return broadcast_result(call, call.promote(kAnyKind, 1));
}

using Gradient = Values (*)(const Backward&);

OpRecord composite(std::string_view name, int arity, Types (*infer)(Call&),
                   Values (*decompose)(const Call&), Gradient gradient = nullptr) {
  return {.name = name,
          .inputs = {arity},
          .infer = infer,
          .decompose = decompose,
          .gradient = gradient,
          .elementwise = true,
          .is_public = true};
}

OpRecord primitive(std::string_view name, int arity, Types (*infer)(Call&),
                   Gradient gradient = nullptr) {
  return composite(name, arity, infer, nullptr, gradient);
}

// An analytic function, with its derivative in terms of its argument x and its result y.
template <class Derivative>
OpRecord analytic(std::string_view name, Derivative,
                  Types (*infer)(Call&) = infer_elementwise<kInexact>) {
  return primitive(name, 1, infer, [](const Backward& b) -> Values {
    return {b.cotangent() * conjugate(Derivative()(b[0], b.result()))};
  });
}
using V = const Value&;

// The gradient of a step function.
Values flat(const Backward&) { return {}; }

Values differentiate_divide(const Backward& b) {
  const Value share = b.cotangent() / conjugate(b[1]);
  return {share, -(share * conjugate(b.result()))};
}

// Where the power does not change with an operand, 0 stands in for 0 * inf. Elsewhere the formulas
// stay whole, so that their own derivatives are right.
Values differentiate_pow(const Backward& b) {
  const Value &x = b[0], &p = b[1], is_zeroth = equal({p, 0});
  // With a constant exponent the short test folds away, and nothing differentiates by it.
  const bool is_fixed = p.graph()->constant(p.id());
  const Value is_flat =
      is_fixed ? is_zeroth : bitwise_and({is_zeroth, logical_not({isfinite({1 / x})})});
  const Value by_base = p * pow({x, where({is_flat, 1, p}) - 1});
  const Value is_level =
      bitwise_or({equal({b.result(), 0}), bitwise_and({is_zeroth, equal({x, 0})})});
  const Value by_exponent = b.result() * log({where({is_level, 1, x})});
  return {b.cotangent() * conjugate(by_base), b.cotangent() * conjugate(by_exponent)};
}

// A slope that tends to 0 at both infinities. Its formula never sees one, so that its own
// derivative does not meet 0 * inf.
Value vanishing(const Value& x, Value (*slope)(const Value&)) {
  const Value is_infinite = isinf({x});
  return where({is_infinite, 0, slope(where({is_infinite, 2, x}))});
}

// x / radius, which counts as 0 at the origin, and as the sign of an infinite x.
Value direction(const Value& x, const Value& radius) {
  const Value is_infinite = isinf({x});
  const Value ratio = where({is_infinite, 0, x}) / where({equal({radius, 0}), 1, radius});
  return where({is_infinite, sign({x}), ratio});
}

Values differentiate_atan2(const Backward& b) {
  // The radius is not squared, which could underflow.
  const Value radius = hypot(b.inputs);
  const Value scale = b.cotangent() / where({equal({radius, 0}), 1, radius});
  return {scale * direction(b[1], radius), -(scale * direction(b[0], radius))};
}

Values differentiate_logaddexp(const Backward& b) {
  // Equal infinities share, as other ties do.
  const Value has_no_difference = bitwise_and({equal({b[0], b[1]}), isinf({b[0]})});
  const Value lead = where({has_no_difference, 0, b[0] - b[1]});
  return {b.cotangent() * sigmoid({lead}), b.cotangent() * sigmoid({-lead})};
}

// Ties share equally.
template <const Op& loses>
Values differentiate_extreme(const Backward& b) {
  const Value share = where({equal({b[0], b[1]}), b.cotangent() * 0.5, b.cotangent()});
  return {where({loses({b[0], b[1]}), 0, share}), where({loses({b[1], b[0]}), 0, share})};
}

// Ties go to the tensor, and not to its bound.
template <const Op& loses>
Values differentiate_bound(const Backward& b) {
  const Value is_cut = loses({b[0], b[1]});
  return {where({is_cut, 0, b.cotangent()}), where({is_cut, b.cotangent(), 0})};
}

OpRecord shorthand(std::string_view name, int arity, Values (*decompose)(const Call&)) {
  return {.name = name, .inputs = {arity}, .decompose = decompose, .is_public = true};
}

// Shorthand for several steps.
OpRecord fused(std::string_view name, int arity, Values (*decompose)(const Call&)) {
  OpRecord record = shorthand(name, arity, decompose);
  record.fuses = true;
  return record;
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

bool is_complex(const Value& x) { return is_kind(x.dtype(), kComplex); }

Values identity(const Call& call) { return {copy({call[0]})}; }

Values decompose_sign(const Call& call) {
  const Value& x = call[0];
  if (is_complex(x)) {
    const Value is_zero = equal({x, 0}), size = where({is_zero, 1, abs({x})});
    return {where({is_zero, 0, make_complex({real_part({x}) / size, imag_part({x}) / size})})};
  }
  const Value unit = cast(less({0, x}), x.dtype()) - cast(less({x, 0}), x.dtype());
  return {is_kind(x.dtype(), kFloat) ? where({isnan({x}), x, unit}) : unit};
}

// A test of magnitudes, applied to both parts of a complex number.
template <const Op& relation, const Op& combine>
Values against_infinity(const Call& call) {
  const auto test = [](const Value& part) { return relation({abs({part}), HUGE_VAL}); };
  const Value& x = call[0];
  return {is_complex(x) ? combine({test(real_part({x})), test(imag_part({x}))}) : test(x)};
}

Values decompose_logaddexp(const Call& call) {
  const Value &a = call[0], &b = call[1];
  // Equal infinities have no difference.
  const Value excess = where({equal({a, b}), std::numbers::ln2, log1p({exp({-abs({a - b})})})});
  return {maximum({a, b}) + excess};
}

Values decompose_masked_fill(const Call& call) {
  const Value& x = call[0];
  const auto like_x = [&](const Value& operand) {
    return operand.rank() == 0 ? operand : broadcast_to({operand}, {{"shape", x.shape()}});
  };
  return {where({like_x(call[1]), like_x(cast(call[2], x.dtype())), x})};
}

Values decompose_clip(const Call& call) {
  const DType dtype = call[0].dtype();
  require_kind("a tensor", dtype, kOrdered);
  // A literal beyond the type's range bounds nothing, and must not be converted to that type.
  const auto is_beyond = [&](const Value& bound, double side) {
    if (!bound.is_literal() || !bound.tensor()) return false;
    const double value = side * bound.tensor().item();
    return value == HUGE_VAL || (is_kind(bound.dtype(), kInteger) &&
                                 value > side * cast(side * HUGE_VAL, dtype).tensor().item());
  };
  const bool has_lowest = !is_beyond(call[1], -1), has_highest = !is_beyond(call[2], 1);
  Value x = call[0];
  if (!has_lowest && !has_highest) return {copy({x})};
  if (has_lowest) x = at_least({x, call[1]});
  if (has_highest) x = at_most({x, call[2]});
  return {promote_literal(dtype, x.dtype()) == dtype ? cast(x, dtype) : x};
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

const Op add = primitive("add", 2, infer_elementwise<kAnyKind>, [](const Backward& b) -> Values {
  return {b.cotangent(), b.cotangent()};
});
const Op subtract =
    primitive("subtract", 2, infer_elementwise<kNumeric>,
              [](const Backward& b) -> Values { return {b.cotangent(), -b.cotangent()}; });
const Op multiply =
    primitive("multiply", 2, infer_elementwise<kAnyKind>, [](const Backward& b) -> Values {
      return {b.cotangent() * conjugate(b[1]), b.cotangent() * conjugate(b[0])};
    });
const Op divide = primitive("divide", 2, infer_elementwise<kInexact>, differentiate_divide);
const Op floor_divide = primitive("floor_divide", 2, infer_elementwise<kReal>, flat);
const Op remainder =
    primitive("remainder", 2, infer_elementwise<kReal>, [](const Backward& b) -> Values {
      return {b.cotangent(), -(b.cotangent() * floor_divide(b.inputs))};
    });
const Op pow = primitive("pow", 2, infer_elementwise<kNumeric>, differentiate_pow);
const Op maximum =
    primitive("maximum", 2, infer_elementwise<kOrdered>, differentiate_extreme<less>);
const Op minimum =
    primitive("minimum", 2, infer_elementwise<kOrdered>, differentiate_extreme<greater>);

const Op at_least = selecting(composite(
    "at_least", 2, infer_elementwise<kOrdered>,
    [](const Call& call) -> Values { return {maximum(call.inputs)}; }, differentiate_bound<less>));
const Op at_most = selecting(composite(
    "at_most", 2, infer_elementwise<kOrdered>,
    [](const Call& call) -> Values { return {minimum(call.inputs)}; },
    differentiate_bound<greater>));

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

const Op negative = primitive("negative", 1, infer_elementwise<kNumeric>,
                              [](const Backward& b) -> Values { return {-b.cotangent()}; });
const Op abs = primitive("abs", 1, infer_real_valued<kAnyKind>, [](const Backward& b) -> Values {
  return {b.cotangent() * sign({b[0]})};
});
const Op floor = primitive("floor", 1, infer_elementwise<kReal>, flat);
const Op ceil = primitive("ceil", 1, infer_elementwise<kReal>, flat);
const Op round = primitive("round", 1, infer_elementwise<kNumeric>, flat);
const Op trunc = primitive("trunc", 1, infer_elementwise<kReal>, flat);
const Op isnan = primitive("isnan", 1, infer_predicate<kAnyKind>);

const Op sqrt = analytic("sqrt", [](V, V y) { return 0.5 / y; });
const Op exp = analytic("exp", [](V, V y) { return y; });
const Op log = analytic("log", [](V x, V) { return 1 / x; });
const Op tanh = analytic("tanh", [](V, V y) { return 1 - y * y; });
const Op erf = analytic(
    "erf",
    [](V x, V) {
      return vanishing(x, [](V t) { return exp({-(t * t)}) * (2 * std::numbers::inv_sqrtpi); });
    },
    infer_elementwise<kFloat>);
const Op sin = analytic("sin", [](V x, V) { return cos({x}); });
const Op cos = analytic("cos", [](V x, V) { return -sin({x}); });
const Op square =
    shorthand("square", 1, [](const Call& call) -> Values { return {call[0] * call[0]}; });
const Op reciprocal =
    shorthand("reciprocal", 1, [](const Call& call) -> Values { return {1 / call[0]}; });

const Op expm1 = analytic("expm1", [](V x, V) { return exp({x}); });
const Op log1p = analytic("log1p", [](V x, V) { return 1 / (x + 1); });
const Op log2 = analytic("log2", [](V x, V) { return std::numbers::log2e / x; });
const Op log10 = analytic("log10", [](V x, V) { return std::numbers::log10e / x; });
const Op tan = analytic("tan", [](V, V y) { return 1 + y * y; });
const Op asin = analytic("asin", [](V x, V) { return 1 / sqrt({(1 - x) * (1 + x)}); });
const Op acos = analytic("acos", [](V x, V) { return -1 / sqrt({(1 - x) * (1 + x)}); });
const Op atan =
    analytic("atan", [](V x, V) { return vanishing(x, [](V t) { return 1 / (1 + t * t); }); });
const Op sinh = analytic("sinh", [](V x, V) { return cosh({x}); });
const Op cosh = analytic("cosh", [](V x, V) { return sinh({x}); });
const Op asinh =
    analytic("asinh", [](V x, V y) { return 1 / (is_complex(x) ? cosh({y}) : hypot({x, 1})); });
const Op acosh = analytic("acosh", [](V x, V) {
  return vanishing(x, [](V t) { return 1 / sqrt({t - 1}) / sqrt({t + 1}); });
});
const Op atanh = analytic("atanh", [](V x, V) { return 1 / ((1 - x) * (1 + x)); });

const Op atan2 = primitive("atan2", 2, infer_elementwise<kFloat>, differentiate_atan2);
const Op hypot = primitive("hypot", 2, infer_elementwise<kFloat>, [](const Backward& b) -> Values {
  return {b.cotangent() * direction(b[0], b.result()), b.cotangent() * direction(b[1], b.result())};
});
const Op copysign =
    primitive("copysign", 2, infer_elementwise<kFloat>, [](const Backward& b) -> Values {
      return {b.cotangent() * sign({b[0]}) * sign({b.result()})};
    });
const Op nextafter = primitive("nextafter", 2, infer_elementwise<kFloat>,
                               [](const Backward& b) -> Values { return b.cotangents; });
const Op logaddexp = composite("logaddexp", 2, infer_elementwise<kFloat>, decompose_logaddexp,
                               differentiate_logaddexp);

const Op bitwise_left_shift = primitive("bitwise_left_shift", 2, infer_elementwise<kInteger>);
const Op bitwise_right_shift = primitive("bitwise_right_shift", 2, infer_elementwise<kInteger>);

const Op positive = shorthand("positive", 1, identity);
const Op sign = composite("sign", 1, infer_elementwise<kNumeric>, decompose_sign);
const Op signbit = composite("signbit", 1, infer_predicate<kFloat>, [](const Call& call) -> Values {
  return {less({copysign({1, call[0]}), 0})};
});
const Op isinf =
    composite("isinf", 1, infer_predicate<kInexact>, against_infinity<equal, bitwise_or>);
const Op isfinite =
    composite("isfinite", 1, infer_predicate<kInexact>, against_infinity<less, bitwise_and>);

const Op real_part = primitive("real_part", 1, infer_real_valued<kComplex>,
                               [](const Backward& b) -> Values { return b.cotangents; });
const Op imag_part =
    primitive("imag_part", 1, infer_real_valued<kComplex>,
              [](const Backward& b) -> Values { return {make_complex({0, b.cotangent()})}; });
const Op make_complex = primitive("complex", 2, infer_complex, [](const Backward& b) -> Values {
  return {real_part({b.cotangent()}), imag_part({b.cotangent()})};
});
const Op any_real = shorthand("real", 1, [](const Call& call) -> Values {
  return is_complex(call[0]) ? Values{real_part({call[0]})} : identity(call);
});
const Op any_imag = shorthand("imag", 1, [](const Call& call) -> Values {
  return is_complex(call[0]) ? Values{imag_part({call[0]})} : Values{copy({zeros_like(call[0])})};
});
const Op conj = fused("conj", 1, [](const Call& call) -> Values {
  const Value& x = call[0];
  return is_complex(x) ? Values{make_complex({real_part({x}), -imag_part({x})})} : identity(call);
});

const Op where = primitive("where", 3, infer_where, [](const Backward& b) -> Values {
  return {Value(), where({b[0], b.cotangent(), 0}), where({b[0], 0, b.cotangent()})};
});
const Op masked_fill = shorthand("masked_fill", 3, decompose_masked_fill);
const Op clip = fused("clip", 3, decompose_clip);

}  // namespace alnico::ops
