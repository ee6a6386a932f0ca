// The norms of vectors and matrices, and powers of matrices. All are shorthand.
#include <cmath>

#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/factorization.h"
#include "ops/matrices.h"
#include "ops/reduction.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

enum class MatrixNorm {
  frobenius,
  nuclear,
  largest_column,
  smallest_column,
  largest_row,
  smallest_row,
  largest_singular,
  smallest_singular,
};
constexpr EnumValue kMatrixNorms[] = {
    {"fro", MatrixNorm::frobenius},      {"nuc", MatrixNorm::nuclear},
    {"1", MatrixNorm::largest_column},   {"-1", MatrixNorm::smallest_column},
    {"inf", MatrixNorm::largest_row},    {"-inf", MatrixNorm::smallest_row},
    {"2", MatrixNorm::largest_singular}, {"-2", MatrixNorm::smallest_singular},
};

// The operand in a type of at least single precision, and the type of its norm.
std::pair<Value, DType> widened(Call call) {
  const DType dtype = call.promote(kInexact);
  return {cast(call[0], promote(dtype, DType::float32)), real_type(dtype)};
}

// Applies a function that keeps 0, and whose slope there is infinite. The gradient becomes 0.
Value except_at_zero(const Value& x, FunctionRef<Value(const Value&)> function) {
  const Value is_zero = equal({x, 0});
  return where({is_zero, 0, function(where({is_zero, 1, x}))});
}

Value norm_of(const Value& x, double order, const Attr& axes, bool keepdims = false) {
  Attrs over = {{"axes", axes}, {"keepdims", keepdims}};
  const Value sizes = abs({x});
  if (order == 0) return cast(count_nonzero({x}, over), sizes.dtype());
  if (order == 1) return sum({sizes}, over);
  if (order == 2) {
    const Value squares = is_kind(x.dtype(), kComplex)
                              ? square({real_part({x})}) + square({imag_part({x})})
                              : square({x});
    return except_at_zero(sum({squares}, over), [](const Value& total) { return sqrt({total}); });
  }
  if (order == -HUGE_VAL) return min({sizes}, over);
  if (order == HUGE_VAL) {
    over.set("allow_empty", true);
    return at_least({max({sizes}, over), 0});
  }
  const auto root = [&](const Value& total) { return pow({total, 1 / order}); };
  const Value total = sum({pow({sizes, order})}, over);
  return order > 0 ? except_at_zero(total, root) : root(total);
}

Value norm_of_matrices(const Value& a, MatrixNorm kind) {
  const auto singular_values = [&] { return svd({a}, {{"vectors", false}}); };
  switch (kind) {
    case MatrixNorm::nuclear: return norm_of(singular_values(), 1, -1);
    case MatrixNorm::largest_singular: return norm_of(singular_values(), HUGE_VAL, -1);
    case MatrixNorm::smallest_singular: return norm_of(singular_values(), -HUGE_VAL, -1);
    case MatrixNorm::largest_column: return norm_of(norm_of(a, 1, -2), HUGE_VAL, -1);
    case MatrixNorm::smallest_column: return norm_of(norm_of(a, 1, -2), -HUGE_VAL, -1);
    case MatrixNorm::largest_row: return norm_of(norm_of(a, 1, -1), HUGE_VAL, -1);
    case MatrixNorm::smallest_row: return norm_of(norm_of(a, 1, -1), -HUGE_VAL, -1);
    case MatrixNorm::frobenius: break;
  }
  return norm_of(a, 2, Dims{-2, -1});
}

Values decompose_matrix_power(const Call& call) {
  const Value& a = call[0];
  require_rank("matrices", a, 2);
  if (surely_differ(a.size(-2), a.size(-1)))
    fail(ErrorKind::value, "expected square matrices, got shape ", a.shape());
  const int64_t exponent = call.attr("exponent").integer();
  if (exponent == 0) {
    const Value identity = equal({as_column(counting(a.size(-1))), counting(a.size(-1))});
    // The choice puts it on the operand's device.
    return {where({identity, 1, where({false, a, 0})})};
  }
  Value power = exponent < 0 ? inv({a}) : a, result;
  for (int64_t rest = exponent; rest != 0; rest /= 2) {
    if (rest != exponent) power = mm(power, power);
    if (rest % 2 != 0) result = result ? mm(result, power) : power;
  }
  return {exponent == 1 ? copy({a}) : result};
}

}  // namespace

const Op vector_norm({
    .name = "vector_norm",
    .inputs = {1},
    .attributes = {{"order", real, 2.0}, {"axes", integers, Attr()}, {"keepdims", flag, false}},
    .decompose = [](const Call& call) -> Values {
      const auto [x, dtype] = widened(call);
      const double order = call.attr("order").real();
      return {cast(norm_of(x, order, call.attr("axes"), call.attr("keepdims").flag()), dtype)};
    },
    .is_public = true,
});

const Op matrix_norm({
    .name = "matrix_norm",
    .inputs = {1},
    .attributes = {enum_attribute("order", kMatrixNorms, MatrixNorm::frobenius),
                   {"keepdims", flag, false}},
    .decompose = [](const Call& call) -> Values {
      require_rank("matrices", call[0], 2);
      const auto [a, dtype] = widened(call);
      const Value norms = cast(norm_of_matrices(a, call.attr("order").as<MatrixNorm>()), dtype);
      return {call.attr("keepdims").flag() ? with_axes(norms, {-2, -1}) : norms};
    },
    .is_public = true,
});

const Op matrix_power({
    .name = "matrix_power",
    .inputs = {1},
    .attributes = {{"exponent", integer}},
    .decompose = decompose_matrix_power,
    .is_public = true,
});

}  // namespace alnico::ops
