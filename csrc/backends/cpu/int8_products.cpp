#include "backends/cpu/int8_products.h"

#include "backends/cpu/kernel.h"
#include "backends/cpu/kernels/int8_matmul.h"
#include "backends/cpu/packing.h"
#include "core/device_memory.h"
#include "ops/arrange.h"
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

// b, its zero points
const Op pack_int8_op({
    .name = "pack_int8",
    .inputs = {2},
    .infer = [](Call& call) -> Types {
      return {
          {DType::int32,
           {packed_int8_size(int8_kernels(), call[0].size(0).value(), call[0].size(1).value())}}};
    },
    .is_packing = true,
});

// packed; shape and dtype, which are those of b
const Op unpack_int8_op({
    .name = "unpack_int8",
    .inputs = {1},
    .attributes = {{"shape", Attr::Kind::integers}, {"dtype", Attr::Kind::dtype}},
    .infer = [](Call& call) -> Types {
      return {{call.attr("dtype").dtype(), call.attr("shape").dims()}};
    },
    .is_packing = true,
});

// a, its zero point, packed; shape, which is that of b
const Op int8_matmul_op({
    .name = "packed_integer_matmul",
    .inputs = {3},
    .attributes = {{"shape", Attr::Kind::integers}},
    .infer = [](Call& call) -> Types {
      return {{DType::int32, ops::matmul_shape(call[0].shape(), call.attr("shape").dims())}};
    },
    .label = "integer_matmul",
});

const Registration int8_operations = {
    {pack_int8_op,
     {.run =
          [](const Launch& l) {
            pack_int8(int8_kernels(), l.outputs[0].data<int32_t>(), l.inputs[0], l.inputs[1]);
          }}},
    {unpack_int8_op,
     {.run =
          [](const Launch& l) {
            unpack_int8(int8_kernels(), l.inputs[0].data<int32_t>(), l.outputs[0]);
          }}},
    {int8_matmul_op,
     {.run =
          [](const Launch& l) {
            int8_matmul(int8_kernels(), l.inputs[0], *l.inputs[1].data<int32_t>(),
                        l.inputs[2].data<int32_t>(), l.outputs[0]);
          },
      .flops = [](Views inputs, const Attrs&) { return 2.0 * inputs[0].shape.back(); }}},
};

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
  return pack_int8_op({b, ops::spread_to(by_column(cast(b_zero, DType::int32)), {b.size(1)})});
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
    }
    return result ? Values{result} : Values();
  });
}

}  // namespace alnico::cpu
