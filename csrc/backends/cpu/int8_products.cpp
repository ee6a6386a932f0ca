#include "backends/cpu/int8_products.h"

#include "backends/cpu/int8_ops.h"
#include "backends/cpu/kernels/int8_layers.h"
#include "backends/cpu/packing.h"
#include "core/device_memory.h"
#include "ops/arrange.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/linalg.h"
#include "ops/quantization.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace alnico::cpu {
namespace {

// The deepest product whose sums surely fit in int32.
constexpr int64_t kMaxDepth = INT32_MAX / (255 * 255);

bool is_scalar(const Value& x) { return product(x.shape()) == 1; }
bool is_byte(const Value& x) { return x.dtype() == DType::int8 || x.dtype() == DType::uint8; }
bool is_constant(const Value& x) { return Match::of(x).node().is_constant; }
// Whether a scale or zero point of the matrix `b` is the same all down each column.
bool is_by_column(const Value& x, const Value& b) {
  return is_scalar(x) ||
         (x.rank() <= 2 && x.size(-1) == b.size(1) && product(x.shape()) == b.size(1));
}
Value by_column(const Value& x) { return ops::with_shape(x, {product(x.shape())}); }

bool suits_kernel(const Value& a, const Value& b, const Value& a_zero, const Value& b_zero) {
  return is_byte(a) && is_byte(b) && b.rank() == 2 && is_constant(b) && is_constant(b_zero) &&
         is_kind(a_zero.dtype(), kInteger) && is_kind(b_zero.dtype(), kInteger) &&
         is_scalar(a_zero) && is_by_column(b_zero, b) && b.size(0).value() <= kMaxDepth;
}

Value packed(const Value& b, const Value& b_zero) {
  return pack_int8_op(
      {ops::with_axes(b, {0}), ops::spread_to(by_column(cast(b_zero, DType::int32)), {b.size(1)})});
}

// Null if the kernel does not take these operands.
Value multiply_int8(const Value& a, const Value& b, const Value& a_zero, const Value& b_zero) {
  if (!suits_kernel(a, b, a_zero, b_zero)) return {};
  const Match stored = Match::of(b);
  return int8_matmul_op(
      {a, cast(a_zero, DType::int32),
       stored.is(unpack_int8_op) ? Value(b.graph(), stored[0].id) : packed(b, b_zero)},
      {{"shape", b.shape()}});
}

// dequantize(a) @ dequantize(b), of which the second may be transposed.
Value multiply_dequantized(Rewriter& rewriter, const Match& a, Match b) {
  const bool is_transposed = b.is(ops::permute_dims) && b.attr("axes").integers() == Shape{1, 0};
  if (is_transposed) b = b[0];
  if (!a.is(ops::dequantize) || !b.is(ops::dequantize) || b.type().rank() != 2) return {};
  const Call left = rewriter.translate(a.node());
  Call right = rewriter.translate(b.node());
  for (Value& x : right.inputs) {
    if (is_transposed && x.rank() == 2) x = ops::in_order(x, {1, 0});
  }
  if (!is_scalar(left[1]) || !is_by_column(right[1], right[0]) || !is_byte(left[2]) ||
      !is_byte(right[2]))
    return {};
  const Value sums = multiply_int8(left[0], right[0], left[2], right[2]);
  if (!sums) return {};
  const auto scale = [](const Value& x) { return by_column(cast(x, DType::float32)); };
  return cast(sums, DType::float32) * (scale(left[1]) * scale(right[1]));
}

// The weights as the kernels read them. `zeros` has an int32 for each output.
Value packed_filter(const Value& weights, const Value& zeros, int64_t groups, bool is_depthwise) {
  const Shape filter = to_shape(weights.shape());
  const int64_t depth = element_count(filter.slice(1, filter.size()));
  const Value rows = ops::in_order(weights, channels_last(filter.size()));
  const Value stack =
      ops::in_order(ops::with_shape(rows, {groups, filter[0] / groups, depth}), {0, 2, 1});
  if (!is_depthwise) return pack_int8_op({stack, zeros});
  const Value by_tap = ops::in_order(ops::with_shape(rows, {filter[0], depth}), {1, 0});
  return pack_rows_op({cast(by_tap, DType::float32) - cast(zeros, DType::float32)});
}

// conv(dequantize(x), dequantize(weights)), or null if the kernels do not take it.
Value convolve_dequantized(Rewriter& rewriter, const Match& root) {
  // With fewer outputs in a group, most of each panel would be empty.
  constexpr int64_t kFewestOutputs = 8;
  if (!root[0].is(ops::dequantize) || !root[1].is(ops::dequantize) || !root[1].node().is_constant)
    return {};
  const Call x = rewriter.translate(root[0].node()), weights = rewriter.translate(root[1].node());
  Attrs attrs = rewriter.translate(root.node()).attrs;
  const Shape filter = to_shape(weights[0].shape());
  const int64_t groups = attrs["groups"].integer(), outputs = filter[0];
  const int64_t depth = element_count(filter.slice(1, filter.size()));
  const bool is_depthwise =
      groups > 1 && outputs == groups && filter[1] == 1 && depth <= kMostDepthwiseTaps;
  const auto is_by_output = [&](const Value& grid) {
    return is_scalar(grid) || (grid.size(0) == outputs && product(grid.shape()) == outputs);
  };
  const bool are_bytes = is_byte(x[0]) && x[2].dtype() == x[0].dtype() && is_byte(weights[0]) &&
                         weights[2].dtype() == weights[0].dtype();
  if (!are_bytes || !is_scalar(x[1]) || !is_scalar(x[2]) || !is_by_output(weights[1]) ||
      !is_by_output(weights[2]) || depth == 0 || depth > kMaxDepth ||
      !(is_depthwise || groups == 1 || outputs / groups >= kFewestOutputs))
    return {};

  const Value zeros = ops::spread_to(by_column(cast(weights[2], DType::int32)), {outputs});
  attrs.set("shape", filter);
  const Value sums = int8_conv_op(
      {x[0], cast(x[2], DType::int32), packed_filter(weights[0], zeros, groups, is_depthwise)},
      attrs);
  const DType type = root.type().dtype;
  const Value scales = by_column(cast(x[1], type)) * by_column(cast(weights[1], type));
  return cast(sums, type) * ops::along(scales, 1, sums.rank());
}

}  // namespace

GraphPtr store_int8_weights(const Graph& graph) {
  if (!contains(graph, ops::integer_matmul)) return graph.shared_from_this();
  const GraphPtr with_packed = rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> Values {
    if (!node.is(ops::integer_matmul) || rewriter.uses(node.inputs[1]) != 1) return {};
    const Tensor *b = graph.constant(node.inputs[1]), *b_zero = graph.constant(node.inputs[3]);
    Call call = rewriter.translate(node);
    if (!b || !b_zero || !is_host(*b) || !is_host(*b_zero) ||
        !suits_kernel(call[0], call[1], call[2], call[3]) ||
        b->layout().without_repeats().bytes() < std::max(kLeastStoredBytes, b->layout().bytes()))
      return {};
    const Value stored = [&] {
      const Scope evaluate(eager_builder());
      return frozen_in_place(packed(*b, *b_zero));
    }();
    call.inputs[1] =
        unpack_int8_op({as_node(stored)}, {{"shape", call[1].shape()}, {"dtype", b->dtype()}});
    return emit(std::move(call));
  });
  return substitute(*with_packed, {});  // It still holds the originals, as dead nodes.
}

GraphPtr pack_int8_products(const Graph& graph) {
  if (!contains(graph, ops::integer_matmul) && !contains(graph, ops::dequantize))
    return graph.shared_from_this();
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> Values {
    const Match root{&graph, node.result()};
    Value result;
    if (root.is(ops::integer_matmul)) {
      const Call call = rewriter.translate(node);
      result = multiply_int8(call[0], call[1], call[2], call[3]);
    } else if (root.is(ops::matmul) && root.type().dtype == DType::float32) {
      result = multiply_dequantized(rewriter, root[0], root[1]);
    } else if (root.is(ops::conv) && !is_half(root.type().dtype)) {
      result = convolve_dequantized(rewriter, root);
    }
    return result ? Values{result} : Values();
  });
}

}  // namespace alnico::cpu
