#include <bit>

#include "ops/arithmetic.h"
#include "ops/arrange.h"
#include "ops/attention.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/linalg.h"
#include "ops/quantization.h"
#include "ops/quantized_matrix.h"
#include "ops/reduction.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace alnico {
namespace {

// Vector kernels need groups that are multiples of this. Smaller ones are quicker as floats.
constexpr int64_t kLeastGroup = 16;

Value transposed(const Value& matrix) { return ops::in_order(matrix, {1, 0}); }
bool is_transpose(const Match& x) {
  return x.is(ops::permute_dims) && x.attr("axes").integers() == Shape{1, 0};
}

// A constant, or a reshaped one, as a tensor that operations run on at once. Null for other values.
Value constant_of(const Match& x) {
  if (x.is(ops::reshape)) {
    const Value base = constant_of(x[0]);
    return base && all_known(x.type().shape) ? ops::with_shape(base, x.type().shape) : Value();
  }
  const Tensor* tensor = x.graph->constant(x.id);
  return tensor ? Value(*tensor) : Value();
}

// The operands of `quantized_matmul` after the first, and its attributes.
struct Matrix {
  Values operands;
  Attrs attrs;
};

// For `dequantize` of the shape (N, K), or with `flips` of the shape (K, N).
std::optional<Matrix> as_matrix(const Match& weight, bool flips) {
  const Scope evaluate(eager_builder());
  Values parts;
  for (int i = 0; i < 3; ++i) {
    const Value part = constant_of(weight[i]);
    if (!part) return {};
    parts.push_back(part.rank() == 0 ? ops::with_shape(part, {1, 1})
                    : flips          ? transposed(part)
                                     : part);
  }
  const Value &codes = parts[0], &scales = parts[1], &zero_points = parts[2];
  const int64_t length = codes.size(1).value();
  const Dims grid = {codes.size(0), max(scales.size(1), zero_points.size(1))};
  const auto fits = [&](const Value& x) {
    return (x.size(0) == 1 || x.size(0) == grid[0]) && (x.size(1) == 1 || x.size(1) == grid[1]);
  };
  if (size_of(codes.dtype()) != 1 || codes.tensor().size() == 0 || !fits(scales) ||
      !fits(zero_points) || length / grid[1].value() % kLeastGroup != 0)
    return {};

  // Codes that need few bits, such as those of int4 in int8, get few.
  const auto extreme = [](const Op& op, const Value& x) { return op({x}).tensor().item(); };
  const double zero_point = extreme(ops::min, zero_points);
  const double lowest = std::min(extreme(ops::min, codes), zero_point);
  const double range = std::max(extreme(ops::max, codes), extreme(ops::max, zero_points)) - lowest;
  if (!(range < 256) ||
      extreme(ops::all, ops::equal({ops::round({zero_points}), zero_points})) == 0)
    return {};
  const int bits = std::max<int>(std::bit_width(static_cast<unsigned>(range)), 2);
  const Value shifted = ops::bitcast({codes}, {{"dtype", DType::uint8}}) -
                        static_cast<uint8_t>(static_cast<int>(lowest));

  Matrix matrix = {
      {ops::pack_codes({shifted}, {{"bits", bits}}), ops::copy({ops::spread_to(scales, grid)})},
      {{"bits", bits}, {"zero_point", static_cast<int64_t>(zero_point - lowest)}}};
  if (extreme(ops::max, zero_points) != zero_point) {
    const Value offsets =
        (zero_point - cast(zero_points, DType::float32)) * cast(scales, DType::float32);
    matrix.operands.push_back(ops::copy({ops::spread_to(offsets, grid)}));
  }
  for (Value& operand : matrix.operands) operand = frozen_in_place(operand);
  return matrix;
}

// Whether x is all the rows of a quantised matrix, in their order.
bool is_whole_matrix(const Match& x) {
  if (!x.is(ops::quantized_take) || x.type().rank() != 2) return false;
  return x[0].is(ops::iota) &&
         x.type().shape[0] == x[ops::QuantizedOperands::kCodes].type().shape[0];
}

// A product with a whole dequantised matrix, or a lookup in one, as an operation on its codes.
Values on_codes(Rewriter& rewriter, const Match& root) {
  if (root.is(ops::take) && root.attr("axis").integer() == 0 && is_whole_matrix(root[0])) {
    Call lookup = rewriter.translate(root[0].node());
    lookup.inputs[0] = rewriter[root[1].id];
    return emit(std::move(lookup));
  }
  if (!root.is(ops::matmul) || !is_transpose(root[1]) || !is_whole_matrix(root[1][0])) return {};
  const Match matrix = root[1][0];
  Values operands = rewriter.translate(matrix.node()).inputs;
  operands[0] = rewriter[root[0].id];
  return {ops::quantized_matmul(operands, {{"bits", matrix.attr("bits")},
                                           {"zero_point", matrix.attr("zero_point")},
                                           {"two_level", matrix.attr("two_level")}})};
}

}  // namespace

GraphPtr recognize_quantized_weights(const Graph& graph) {
  if (!contains(graph, ops::dequantize) && !contains(graph, ops::quantized_take))
    return graph.shared_from_this();
  std::map<std::pair<ValueId, bool>, std::optional<Matrix>> matrices;
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> Values {
    const Match root{&graph, node.result()};
    if (Values results = on_codes(rewriter, root); !results.empty()) return results;
    // Quantised activations make it a product of integers, which back ends have their own kernels
    // for.
    if (!root.is(ops::matmul) || root[0].is(ops::dequantize) || root.type().dtype == DType::float64)
      return {};
    const bool flips = !is_transpose(root[1]);
    const Match weight = flips ? root[1] : root[1][0];
    if (!weight.is(ops::dequantize) || weight.type().rank() != 2) return {};
    const auto [entry, is_new] = matrices.try_emplace({weight.id, flips});
    if (is_new) entry->second = as_matrix(weight, flips);
    if (!entry->second) return {};
    Values operands = {rewriter[root[0].id]};
    operands.append(entry->second->operands);
    return {ops::quantized_matmul(operands, entry->second->attrs)};
  });
}

GraphPtr round_activations(const Graph& graph) {
  const auto can_round = [](const Node& node) {
    return node.is(ops::quantized_matmul) || node.is(ops::attention) ||
           node.is(ops::biased_attention);
  };
  if (std::ranges::none_of(graph.nodes(), can_round)) return graph.shared_from_this();
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> Values {
    if (!can_round(node)) return {};
    Call call = rewriter.translate(node);
    call.attrs.set("round_activations", true);
    return emit(std::move(call));
  });
}

}  // namespace alnico
