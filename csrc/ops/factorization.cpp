#include "ops/factorization.h"

#include "ir/builder.h"
#include "ops/creation.h"
#include "ops/matrices.h"
#include "ops/solving.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

bool has_vectors(const Call& call) { return call.attr("vectors").flag(); }
Dim shorter_side(const Value& a) { return alnico::min(a.size(-2), a.size(-1)); }

Types infer_qr(Call& call) {
  const DType dtype = promote_matrices(call);
  const Value& a = call[0];
  const Dim inner = call.attr("full").flag() ? a.size(-2) : shorter_side(a);
  const Type q{dtype, joined(batch_of(a), {a.size(-2), inner})};
  const Type r{dtype, joined(batch_of(a), {inner, a.size(-1)})};
  return has_vectors(call) ? Types{q, r} : Types{r};
}

Types eigen_results(const Call& call, DType of_values) {
  const Type values{of_values, joined(batch_of(call[0]), {call[0].size(-1)})};
  return has_vectors(call) ? Types{values, call[0].type()} : Types{values};
}

Types infer_eig(Call& call) {
  call.inputs[0] = cast(call[0], promote(promote_square(call), DType::complex64));
  return eigen_results(call, call[0].dtype());
}

Types infer_svd(Call& call) {
  const DType dtype = promote_matrices(call);
  const Value& a = call[0];
  const Dim rows = a.size(-2), columns = a.size(-1), count = shorter_side(a);
  const Type values{real_type(dtype), joined(batch_of(a), {count})};
  if (!has_vectors(call)) return {values};
  const bool is_full = call.attr("full").flag();
  return {{dtype, joined(batch_of(a), {rows, is_full ? rows : count})},
          values,
          {dtype, joined(batch_of(a), {is_full ? columns : count, columns})}};
}

// The Hermitian matrix that has the lower triangle of x.
Value hermitian_from_lower(const Value& x) {
  const Value below = tril({x}, {{"k", -1}}), middle = triu({tril({x})});
  return below + adjoint(below) + (middle + conjugate(middle)) * 0.5;
}

// x @ inverse(adjoint(t))
Value divide_by_adjoint(const Value& x, const Value& t, bool lower) {
  return adjoint(solve_triangular({t, adjoint(x)}, {{"lower", lower}}));
}

Value is_diagonal(const Dim& side) { return equal({as_column(counting(side)), counting(side)}); }

// Element (i, j) is values[j] - values[i], but 1 on the diagonal.
Value gaps(const Value& values) {
  return where({is_diagonal(values.size(-1)), 1, as_row(values) - as_column(values)});
}

Value skew(const Value& x) { return x - adjoint(x); }

Value plus(const Value& sum, const Value& term) { return sum ? sum + term : term; }

// The vectors that complete a basis are arbitrary.
void require_reduced(const Value& cotangent, int axis, const Dim& count) {
  if (cotangent && cotangent.size(axis) != count)
    fail(ErrorKind::type,
         "only the reduced factors of a matrix that is not square have a gradient");
}

Values differentiate_cholesky(const Backward& b) {
  const Value upper = adjoint(b.result());
  const Value inner = hermitian_from_lower(mm(upper, tril({b.cotangent()}))) * 0.5;
  return {divide_by_adjoint(solve_triangular({upper, inner}), upper, false)};
}

// A wide matrix is (x, y), with a square x. Then Q is that of x, and R is (r, adjoint(Q) @ y).
Values differentiate_qr(const Backward& b) {
  const Value& a = b[0];
  const Dim count = shorter_side(a);
  require_reduced(has_vectors(b) ? b.cotangents[0] : Value(), -1, count);
  const Values factors = has_vectors(b) ? b.results : emit({&qr, {a}});
  const auto reduced = [&](const Value& x, int axis) { return between(x, axis, 0, count); };
  const Value q = reduced(factors[0], -1), r = reduced(reduced(factors[1], -2), -1);
  Value of_q = has_vectors(b) && b.cotangents[0] ? b.cotangents[0] : zeros_like(q);
  const Value of_whole_r =
      reduced(b.cotangents.back() ? b.cotangents.back() : zeros_like(b.results.back()), -2);
  const Value of_rest = between(of_whole_r, -1, count, {});
  const bool may_be_wide = count != a.size(-1);
  if (may_be_wide) of_q = of_q + mm(between(a, -1, count, {}), adjoint(of_rest));

  const Value inner = mm(r, adjoint(reduced(of_whole_r, -1))) - mm(adjoint(of_q), q);
  const Value of_x = divide_by_adjoint(of_q + mm(q, hermitian_from_lower(inner)), r, false);
  return {may_be_wide ? concat({of_x, mm(q, of_rest)}, {{"axis", -1}}) : of_x};
}

Values differentiate_eigh(const Backward& b) {
  const Value v = has_vectors(b) ? b.results[1] : emit({&eigh, {b[0]}})[1];
  Value left;
  if (b.cotangents[0]) left = v * as_row(b.cotangents[0]);
  if (has_vectors(b) && b.cotangents[1]) {
    const Value turns = skew(mm(adjoint(v), b.cotangents[1])) * 0.5 / gaps(b.results[0]);
    left = plus(left, mm(v, where({is_diagonal(v.size(-1)), 0, turns})));
  }
  return {mm(left, adjoint(v))};
}

Values differentiate_eig(const Backward& b) {
  const Value v = has_vectors(b) ? b.results[1] : emit({&eig, {b[0]}})[1];
  Value inner;
  if (b.cotangents[0]) inner = embed_diagonal({b.cotangents[0]});
  if (has_vectors(b) && b.cotangents[1]) {
    // The second term is for the vectors' fixed length.
    const Value overlaps = mm(adjoint(v), b.cotangents[1]);
    const Value turns = overlaps - mm(adjoint(v), v * as_row(real_part({diagonal({overlaps})})));
    inner = plus(inner, where({is_diagonal(v.size(-1)), 0, turns / conjugate(gaps(b.results[0]))}));
  }
  return {solve({adjoint(v), mm(inner, adjoint(v))})};
}

// What lies outside the span of the orthonormal columns of `basis`.
Value outside(const Value& basis, const Value& x) { return x - mm(basis, mm(adjoint(basis), x)); }

Values differentiate_svd(const Backward& b) {
  const Dim count = shorter_side(b[0]);
  const Values factors = has_vectors(b) ? b.results : emit({&svd, {b[0]}});
  const Values given = has_vectors(b) ? b.cotangents : Values{Value(), b.cotangent(), Value()};
  require_reduced(given[0], -1, count);
  require_reduced(given[2], -2, count);
  const Value u = between(factors[0], -1, 0, count), &s = factors[1];
  const Value v = adjoint(between(factors[2], -2, 0, count));
  const Value &of_u = given[0], of_v = given[2] ? adjoint(given[2]) : Value();

  Value left;  // The gradient is this times adjoint(v), but for the last term.
  if (given[1]) left = u * as_row(given[1]);
  if (!of_u && !of_v) return {mm(left, adjoint(v))};

  const Value turns_of_u = of_u ? skew(mm(adjoint(u), of_u)) : Value();
  Value turns = of_u ? turns_of_u * as_row(s) : Value();
  if (of_v) turns = plus(turns, as_column(s) * skew(mm(adjoint(v), of_v)));
  const bool has_phases = of_u && is_kind(u.dtype(), kComplex);
  const Value phases = has_phases ? turns_of_u / as_row(s * 2) : Value(0);
  left = plus(left, mm(u, where({is_diagonal(count), phases, turns / gaps(s * s)})));
  if (of_u && u.size(-2) != count) left = left + outside(u, of_u) / as_row(s);
  const Value total = mm(left, adjoint(v));
  if (!of_v || v.size(-2) == count) return {total};
  return {total + mm(u / as_row(s), adjoint(outside(v, of_v)))};
}

}  // namespace

const Op cholesky({
    .name = "cholesky",
    .inputs = {1},
    .infer = [](Call& call) -> Types { return {{promote_square(call), call[0].shape()}}; },
    .gradient = differentiate_cholesky,
    .is_public = true,
});

const Op qr({
    .name = "qr",
    .inputs = {1},
    .attributes = {{"vectors", flag, true}, {"full", flag, false}},
    .infer = infer_qr,
    .gradient = differentiate_qr,
    .is_public = true,
});

const Op eigh({
    .name = "eigh",
    .inputs = {1},
    .attributes = {{"vectors", flag, true}},
    .infer = [](Call& call) { return eigen_results(call, real_type(promote_square(call))); },
    .gradient = differentiate_eigh,
    .is_public = true,
});

const Op eig({
    .name = "eig",
    .inputs = {1},
    .attributes = {{"vectors", flag, true}},
    .infer = infer_eig,
    .gradient = differentiate_eig,
    .is_public = true,
});

const Op svd({
    .name = "svd",
    .inputs = {1},
    .attributes = {{"vectors", flag, true}, {"full", flag, false}},
    .infer = infer_svd,
    .gradient = differentiate_svd,
    .is_public = true,
});

}  // namespace alnico::ops
