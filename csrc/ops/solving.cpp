#include "ops/solving.h"

#include "ir/builder.h"
#include "ops/arithmetic.h"
#include "ops/control.h"
#include "ops/creation.h"
#include "ops/factorization.h"
#include "ops/matrices.h"
#include "ops/reduction.h"
#include "ops/scan.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

// The batch axes of a system, whose matrices are the first two operands.
Dims system_batch(const Call& call) {
  require_rank("right-hand sides", call[1], 2);
  if (surely_differ(call[0].size(-2), call[1].size(-2))) {
    fail(ErrorKind::value, "matrices of shape ", call[0].shape(),
         " do not fit right-hand sides of shape ", call[1].shape());
  }
  return broadcast_shapes(batch_of(call[0]), batch_of(call[1]));
}

Types infer_solve(Call& call) {
  promote_square(call);
  const Dims batch = system_batch(call);
  for (Value& x : call.inputs) x = spread_to(x, joined(batch, {x.size(-2), x.size(-1)}));
  return {call[1].type()};
}

Values differentiate_solve(const Backward& b) {
  const Value of_sides = solve({adjoint(b[0]), b.cotangent()});
  return {-mm(of_sides, adjoint(b.result())), of_sides};
}

Values differentiate_solve_triangular(const Backward& b) {
  const bool lower = b.attr("lower").flag();
  const Value of_sides = solve_triangular({adjoint(b[0]), b.cotangent()}, {{"lower", !lower}});
  return {(lower ? tril : triu)({-mm(of_sides, adjoint(b.result()))}), of_sides};
}

Value for_each_matrix(const Value& x) { return with_axes(x, {-2, -1}); }

// The conjugates of the cofactors, without a division.
Value cofactors_by_svd(const Value& a) {
  const Values factors = emit({&svd, {a}});
  const auto running = [&](bool reverse) {
    return cumulative_prod({factors[1]}, {{"axis", -1}, {"exclusive", true}, {"reverse", reverse}});
  };
  const Value sign = conjugate(det({factors[0]}) * det({factors[2]}));
  return for_each_matrix(sign) *
         mm(factors[0] * as_row(running(false) * running(true)), factors[2]);
}

// A singular matrix has a gradient too, but it takes longer to find. In each method, a harmless
// matrix stands in for those that the other one takes.
Values differentiate_det(const Backward& b) {
  const Value &a = b[0], value = for_each_matrix(b.result()), is_singular = equal({value, 0});
  const Value harmless = cast(embed_diagonal({counting(a.size(-1)) + 1}), a.dtype());
  const Value of_regular = conjugate(value) * adjoint(inv({where({is_singular, harmless, a})}));
  const auto with_singular = [&]() -> Values {
    return {where({is_singular, cofactors_by_svd(where({is_singular, a, harmless})), of_regular})};
  };
  const Values slopes =
      branch(any({is_singular}), with_singular, [&] { return Values{of_regular}; });
  return {for_each_matrix(b.cotangent()) * slopes[0]};
}

Values differentiate_slogdet(const Backward& b) {
  Value weight = b.cotangents[1];
  if (b.cotangents[0] && is_kind(b[0].dtype(), kComplex)) {
    const Value turn = imag_part({conjugate(b.result()) * b.cotangents[0]});
    weight = make_complex({weight ? weight : Value(0), turn});
  }
  if (!weight) return {};
  return {for_each_matrix(weight) * adjoint(inv({b[0]}))};
}

// Promotes the first `count` operands, and makes the tolerance after them explicit.
DType promote_with_tolerance(Call& call, int count) {
  Call matrices{call.op, call.inputs.slice(0, count)};
  const DType dtype = promote_matrices(matrices);
  // Half types are factored in float32.
  const DType real = promote(real_type(dtype), DType::float32);
  const Value& a = matrices[0];
  const double epsilon = real == DType::float32 ? 0x1p-23 : 0x1p-52;
  const Value tolerance = call.inputs.size() > count
                              ? call[count]
                              : cast(alnico::max(a.size(-2), a.size(-1)), real) * epsilon;
  require_kind("a tolerance", tolerance.dtype(), kReal);
  if (shapes_differ(broadcast_shapes(batch_of(a), tolerance.shape()), batch_of(a))) {
    fail(ErrorKind::value, "a tolerance of shape ", tolerance.shape(),
         " does not broadcast over matrices of shape ", a.shape());
  }
  call.inputs = matrices.inputs;
  call.inputs.push_back(cast(tolerance, real));
  return dtype;
}

// False for NaN, which therefore reaches the result.
Value is_negligible(const Value& values, const Value& tolerance) {
  return less_equal({values, as_column(tolerance) * between(values, -1, 0, 1)});
}

// Two factors of the pseudo-inverse.
std::pair<Value, Value> inverse_factors(const Value& a, const Value& tolerance) {
  const Values factors = emit({&svd, {a}});
  const Value is_cut = is_negligible(factors[1], tolerance);
  const Value inverses = where({is_cut, 0, 1 / where({is_cut, 1, factors[1]})});
  return {adjoint(factors[2]) * as_row(inverses), adjoint(factors[0])};
}

// For a matrix whose rank stays the same. Unlike that of the SVD, it allows equal singular values.
Value gradient_of_pinv(const Value& a, const Value& p, const Value& g) {
  const Value ph = adjoint(p), gh = adjoint(g);
  const Value left = mm(gh, mm(p, ph)), right = mm(ph, mm(p, gh));
  return left - mm(a, mm(p, left)) + right - mm(right, mm(p, a)) - mm(ph, mm(g, ph));
}

}  // namespace

const Op solve({
    .name = "solve",
    .inputs = {2},
    .infer = infer_solve,
    .gradient = differentiate_solve,
    .is_public = true,
});

const Op solve_triangular({
    .name = "solve_triangular",
    .inputs = {2},
    .attributes = {{"lower", flag, false}},
    .infer = infer_solve,
    .gradient = differentiate_solve_triangular,
    .is_public = true,
});

const Op det({
    .name = "det",
    .inputs = {1},
    .infer = [](Call& call) -> Types { return {{promote_square(call), batch_of(call[0])}}; },
    .gradient = differentiate_det,
    .is_public = true,
});

const Op slogdet({
    .name = "slogdet",
    .inputs = {1},
    .infer = [](Call& call) -> Types {
      const DType dtype = promote_square(call);
      return {{dtype, batch_of(call[0])}, {real_type(dtype), batch_of(call[0])}};
    },
    .gradient = differentiate_slogdet,
    .is_public = true,
});

const Op matrix_rank({
    .name = "matrix_rank",
    .inputs = {1, 2},
    .decompose = [](const Call& given) -> Values {
      Call call = given;
      promote_with_tolerance(call, 1);
      const Value values = svd({call[0]}, {{"vectors", false}});
      const Value counts =
          logical_not({bitwise_or({is_negligible(values, call[1]), isnan({values})})});
      return {count_nonzero({counts}, {{"axes", -1}})};
    },
    .is_public = true,
});

const Op pinv({
    .name = "pinv",
    .inputs = {1, 2},
    .infer = [](Call& call) -> Types {
      const DType dtype = promote_with_tolerance(call, 1);
      return {{dtype, joined(batch_of(call[0]), {call[0].size(-1), call[0].size(-2)})}};
    },
    .decompose = [](const Call& call) -> Values {
      const auto [left, right] = inverse_factors(call[0], call[1]);
      return {mm(left, right)};
    },
    .gradient = [](const Backward& b) -> Values {
      return {gradient_of_pinv(b[0], b.result(), b.cotangent())};
    },
    .is_public = true,
});

const Op lstsq({
    .name = "lstsq",
    .inputs = {2, 3},
    .infer = [](Call& call) -> Types {
      const DType dtype = promote_with_tolerance(call, 2);
      return {{dtype, joined(system_batch(call), {call[0].size(-1), call[1].size(-1)})}};
    },
    // Forming the pseudo-inverse first would leave a larger residual.
    .decompose = [](const Call& call) -> Values {
      const auto [left, right] = inverse_factors(call[0], call[2]);
      return {mm(left, mm(right, call[1]))};
    },
    .gradient = [](const Backward& b) -> Values {
      const Value p = pinv({b[0], b[2]});
      return {gradient_of_pinv(b[0], p, mm(b.cotangent(), adjoint(b[1]))),
              mm(adjoint(p), b.cotangent())};
    },
    .is_public = true,
});

}  // namespace alnico::ops
