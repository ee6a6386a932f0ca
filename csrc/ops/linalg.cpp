#include "ops/linalg.h"

#include "ir/graph.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/indexing.h"
#include "ops/manipulation.h"
#include "ops/reduction.h"

namespace alnico::ops {

using enum Attr::Kind;

namespace {

// An operand of tensordot as a matrix, with the summed axes as its columns.
struct Flattened {
  Dims kept, summed;
  Value matrix;

  Flattened(const Value& x, const Attr& given) {
    const Shape axes = normalize_axes(given, x.rank());
    Shape order;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (!axes.contains(axis)) order.push_back(axis);
    }
    kept = select(x.shape(), order);
    summed = select(x.shape(), axes);
    order.append(axes);
    matrix = with_shape(permute_dims({x}, {{"axes", order}}), {product(kept), product(summed)});
  }
};

Values decompose_tensordot(const Call& call) {
  const Flattened a(call[0], call.attr("a_axes")), b(call[1], call.attr("b_axes"));
  if (shapes_differ(a.summed, b.summed)) {
    fail(ErrorKind::value, "cannot sum sizes ", a.summed, " against sizes ", b.summed);
  }
  Dims shape = a.kept;
  shape.append(b.kept);
  return {with_shape(matmul({a.matrix, matrix_transpose({b.matrix})}), shape)};
}

// Moves both operands' vectors to the last axis, and gives the type of their elementwise product.
Type align_vectors(Call& call) {
  const DType type = call.promote(kNumeric);
  if (call.attr("axis").integer() != -1) {
    for (Value& x : call.inputs)
      x = moveaxis({x}, {{"source", call.attr("axis")}, {"destination", -1}});
    call.attrs.set("axis", -1);
  }
  if (surely_differ(call[0].size(-1), call[1].size(-1))) {
    fail(ErrorKind::value, "expected vectors of one length, got ", call[0].size(-1), " and ",
         call[1].size(-1));
  }
  return broadcast_result(call, type)[0];
}

Values decompose_cross(const Call& call) {
  Call aligned = call;
  const Dim length = align_vectors(aligned).shape.back();
  if (surely_differ(length, 3))
    fail(ErrorKind::value, "expected vectors of length 3, got ", length);
  const auto term = [&](int i, int j) {
    const auto part = [&](int operand, int index) {
      Dims shape = aligned[operand].shape();
      shape.back() = 3;  // An unknown length is checked once it is known.
      return pick({with_shape(aligned[operand], shape)}, {{"axis", -1}, {"index", index}});
    };
    return part(0, i) * part(1, j) - part(0, j) * part(1, i);
  };
  return {stack({term(1, 2), term(2, 0), term(0, 1)}, call.attrs)};
}

// Where a diagonal's elements lie in a flattened matrix.
Value diagonal_positions(const Dim& rows, const Dim& columns, const Dim& offset) {
  const Dim top = alnico::min(alnico::max(0 - offset, 0), rows);
  const Dim left = alnico::min(alnico::max(offset, 0), columns);
  return counting(alnico::min(rows - top, columns - left)) * (columns + 1) + (top * columns + left);
}

Values decompose_diagonal(const Call& call) {
  require_rank("a tensor", call[0], 2);
  const Dims axes = {call.attr("first").dim(), call.attr("second").dim()};
  const Value x = moveaxis({call[0]}, {{"source", axes}, {"destination", Dims{-2, -1}}});
  const Value flat =
      with_shape(x, joined(x.shape().slice(0, x.rank() - 2), {x.size(-2) * x.size(-1)}));
  const Value positions = diagonal_positions(x.size(-2), x.size(-1), call.attr("offset").dim());
  return {take({flat, positions}, {{"axis", -1}})};
}

Values decompose_embed_diagonal(const Call& call) {
  const Value& x = call[0];
  require_rank("vectors", x, 1);
  const Dim &offset = call.attr("offset").dim(),
            side = x.size(-1) + alnico::max(offset, 0 - offset);
  const Dims batch = x.shape().slice(0, x.rank() - 1);
  const Value flat = zeros({x.dtype(), joined(batch, {side * side})});
  return {
      with_shape(index_reduce({flat, diagonal_positions(side, side, offset), x}, {{"axis", -1}}),
                 joined(batch, {side, side}))};
}

bool is_transposed(const Value& matrix) {
  const Node& node = matrix.graph()->producer(matrix.id());
  return node.is(permute_dims) && node.attrs["axes"].integers().back() == matrix.rank() - 2;
}

Values differentiate_matmul(const Backward& b) {
  const auto flipped = [](const Value& x) { return matrix_transpose({x}); };
  const auto with_axis = [](const Value& x, int axis) {
    return expand_dims({x}, {{"axes", axis}});
  };
  Value left = conjugate(b[0]), right = conjugate(b[1]), g = b.cotangent();
  if (right.rank() == 1) right = with_axis(right, -1), g = with_axis(g, -1);
  if (left.rank() == 1) left = with_axis(left, 0), g = with_axis(g, -2);

  Value of_left = matmul({g, flipped(right)});
  if (right.rank() == 2 && left.rank() > 2) {  // The batch joins the sum of one product.
    const Dim rows = product(left.shape().slice(0, left.rank() - 1));
    left = with_shape(left, {rows, left.size(-1)});
    g = with_shape(g, {rows, g.size(-1)});
  }
  // A weight that is used transposed gets its gradient in its own order.
  Value of_right =
      is_transposed(right) ? flipped(matmul({flipped(g), left})) : matmul({flipped(left), g});
  if (b[0].rank() == 1) of_left = squeeze({of_left}, {{"axes", -2}});
  if (b[1].rank() == 1) of_right = squeeze({of_right}, {{"axes", -1}});
  return {of_left, of_right};
}

}  // namespace

Dims matmul_shape(const Dims& a, const Dims& b) {
  const int a_batch = std::max(a.size() - 2, 0), b_batch = std::max(b.size() - 2, 0);
  if (a.empty() || b.empty() || surely_differ(a.back(), b[b_batch])) {
    fail(ErrorKind::value, "cannot multiply shapes ", a, " and ", b);
  }
  Dims shape = broadcast_shapes(a.slice(0, a_batch), b.slice(0, b_batch));
  if (a.size() > 1) shape.push_back(a[a_batch]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

const Op matmul({
    .name = "matmul",
    .inputs = {2},
    .infer = [](Call& call) -> Types {
      return {{call.promote(kNumeric), matmul_shape(call[0].shape(), call[1].shape())}};
    },
    .gradient = differentiate_matmul,
    .is_public = true,
});

const Op tensordot({
    .name = "tensordot",
    .inputs = {2},
    .attributes = {{"a_axes", integers}, {"b_axes", integers}},
    .decompose = decompose_tensordot,
    .is_public = true,
});

const Op vecdot({
    .name = "vecdot",
    .inputs = {2},
    .attributes = {{"axis", integer, -1}},
    .infer = [](Call& call) -> Types {
      Type result = align_vectors(call);
      result.shape.pop_back();
      return {result};
    },
    .decompose = [](const Call& call) -> Values {
      const Value a = is_kind(call[0].dtype(), kComplex) ? conj({call[0]}) : call[0];
      return {sum({a * call[1]}, {{"axes", -1}})};
    },
    .is_public = true,
});

const Op diagonal({
    .name = "diagonal",
    .inputs = {1},
    .attributes = {{"offset", integer, 0}, {"first", integer, -2}, {"second", integer, -1}},
    .decompose = decompose_diagonal,
    .is_public = true,
});

const Op embed_diagonal({
    .name = "embed_diagonal",
    .inputs = {1},
    .attributes = {{"offset", integer, 0}},
    .decompose = decompose_embed_diagonal,
    .is_public = true,
});

const Op cross({
    .name = "cross",
    .inputs = {2},
    .attributes = {{"axis", integer, -1}},
    .decompose = decompose_cross,
    .is_public = true,
});

}  // namespace alnico::ops
