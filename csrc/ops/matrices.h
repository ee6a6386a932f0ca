// What the rules of linear algebra share. Each works on stacks of matrices.
#pragma once

#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/linalg.h"

namespace alnico::ops {

inline Value adjoint(const Value& a) { return conjugate(matrix_transpose({a})); }
inline Value mm(const Value& a, const Value& b) { return matmul({a, b}); }
inline Value mm(const Value& a, const Value& b, const Value& c) { return mm(mm(a, b), c); }

// Vectors, in shapes that scale the columns of matrices, or their rows.
inline Value as_row(const Value& x) { return with_axes(x, {-2}); }
inline Value as_column(const Value& x) { return with_axes(x, {-1}); }

inline Dims batch_of(const Value& a) { return a.shape().slice(0, a.rank() - 2); }

inline DType real_type(DType dtype) {
  if (!is_kind(dtype, kComplex)) return dtype;
  return dtype == DType::complex64 ? DType::float32 : DType::float64;
}

// For shape rules: checks the first operand, and promotes all to a floating-point type.
inline DType promote_matrices(Call& call) {
  require_rank("matrices", call[0], 2);
  return call.promote(kInexact);
}

inline DType promote_square(Call& call) {
  const DType dtype = promote_matrices(call);
  if (surely_differ(call[0].size(-2), call[0].size(-1)))
    fail(ErrorKind::value, "expected square matrices, got shape ", call[0].shape());
  return dtype;
}

}  // namespace alnico::ops
