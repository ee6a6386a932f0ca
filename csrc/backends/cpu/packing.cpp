#include "backends/cpu/packing.h"

#include <ranges>

#include "backends/cpu/kernels/amx.h"
#include "core/device_memory.h"
#include "ir/builtin.h"
#include "ops/arrange.h"
#include "ops/convolution.h"
#include "ops/linalg.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace alnico::cpu {

using enum Attr::Kind;

const Op round_to_bf16_op({
    .name = "round_to_bf16",
    .inputs = {1},
    .attributes = {{"axis", integer}},
    .infer = [](Call& call) -> Types {
      Type result = call[0].type();
      Dim& size = result.shape[call.attr("axis").integer()];
      size = ceil_div(size.value(), 2);
      return {result};
    },
    .is_packing = true,
});

const Op pack_matrix_op({
    .name = "pack_matrix",
    .inputs = {1},
    .infer = [](Call& call) -> Types {
      return {{DType::float32, {packed_size(call[0].size(0).value(), call[0].size(1).value())}}};
    },
    .is_packing = true,
});

const Op unpack_matrix_op({
    .name = "unpack_matrix",
    .inputs = {1},
    .attributes = {{"shape", integers}},
    .infer = [](Call& call) -> Types { return {{DType::float32, call.attr("shape").dims()}}; },
    .is_packing = true,
});

const Op pack_rows_op({
    .name = "pack_rows",
    .inputs = {1},
    .infer = [](Call& call) -> Types { return {call[0].type()}; },
    .is_packing = true,
});

const Op half_matmul_op({
    .name = "half_matmul",
    .inputs = {2},
    .attributes = {{"bf16", flag}},
    .infer = [](Call& call) -> Types {
      return {
          {DType::float32, ops::matmul_shape(call[0].shape(), {call[1].size(1), call[1].size(0)})}};
    },
    .label = "matmul",
});

const Op packed_matmul_op({
    .name = "packed_matmul",
    .inputs = {2},
    .attributes = {{"shape", integers}, {"bf16", flag}},
    .infer = [](Call& call) -> Types {
      return {{DType::float32, ops::matmul_shape(call[0].shape(), call.attr("shape").dims())}};
    },
    .label = "matmul",
});

const Op pack_filter_op({
    .name = "pack_filter",
    .inputs = {1},
    .attributes = {{"shape", integers}, {"groups", integer}, {"method", integer}},
    .infer = [](Call& call) -> Types {
      return {{DType::float32, {packed_size(filter_of(call.attrs))}}};
    },
    .is_packing = true,
});

const Op packed_conv_op({
    .name = "packed_conv",
    .inputs = {2},
    .attributes = {{"strides", integers},
                   {"dilations", integers},
                   {"pads", integers},
                   {"shape", integers},
                   {"groups", integer},
                   {"method", integer}},
    .infer = [](Call& call) -> Types {
      return {{DType::float32, ops::conv_shape(call, Dims(call.attr("shape").dims()))}};
    },
    .label = "conv",
});

Window window_of(const Attrs& attrs, const Shape& kernel) {
  return {kernel, attrs["strides"].integers(), attrs["dilations"].integers(),
          attrs["pads"].integers()};
}

Filter filter_of(const Attrs& attrs) {
  return {attrs["shape"].integers(), attrs["groups"].integer(),
          static_cast<ConvMethod>(attrs["method"].integer())};
}

namespace {

Value transposed(const Value& matrix) { return ops::in_order(matrix, {1, 0}); }

// What a matrix of float32 was widened from, transposed. Null if it was not.
Value half_source(const Value& matrix) {
  Match b = Match::of(matrix);
  const bool is_transposed = b.is(ops::permute_dims) && b.attr("axes").integers() == Shape{1, 0};
  if (is_transposed) b = b[0];
  if (!b.is(ops::astype) || !is_half(b[0].type().dtype) ||
      product(matrix.shape()).value() * 2 < kLeastStoredBytes)
    return {};
  const Value source(matrix.graph(), b[0].id);
  return is_transposed ? source : transposed(source);
}

class Packer {
 public:
  explicit Packer(bool may_round) : may_round_(may_round) {}

  Value matmul(Call call) {
    if (const Value rows = Match::of(call[1]).node().is_constant ? half_source(call[1]) : Value())
      return half_matmul_op({call[0], with_adjacent_columns(rows)}, {{"bf16", may_round_}});
    const int last = call[0].rank() - 1;
    const bool bf16 = may_round_ && call[0].size(last).known();
    if (bf16) round_operands(call, last, 0);
    const Match b = Match::of(call[1]);
    const Value packed = b.is(unpack_matrix_op) ? Value(call[1].graph(), b[0].id)
                                                : once(pack_matrix_op, call[1], {});
    return packed_matmul_op({call[0], packed}, {{"shape", call[1].shape()}, {"bf16", bf16}});
  }

  Value conv(Call call, const Dims& positions) {
    const ConvMethod method = choose_conv_method(
        to_shape(call[1].shape()), call.attr("groups").integer(), call.attr("strides").integers(),
        call.attr("dilations").integers(), all_known(positions) ? to_shape(positions) : Shape(),
        may_round_ && call[0].size(1).known());
    if (method == ConvMethod::bf16) round_operands(call, 1, 1);
    const Attrs filter = {{"shape", call[1].shape()},
                          {"groups", call.attr("groups")},
                          {"method", static_cast<int>(method)}};
    for (const auto& [name, value] : filter) call.attrs.set(name, value);
    return packed_conv_op({call[0], once(pack_filter_op, call[1], filter)}, call.attrs);
  }

 private:
  // A value that several nodes use is put into each form once.
  Value once(const Op& op, const Value& x, const Attrs& attrs) {
    for (const Form& form : forms_[x.id()]) {
      if (form.op == &op && form.attrs == attrs) return form.value;
    }
    return forms_[x.id()].emplace_back(Form{&op, attrs, op({x}, attrs)}).value;
  }

  // An input of the graph is row-major, and a constant says how it lies.
  Value with_adjacent_columns(const Value& matrix) {
    Match base = Match::of(matrix);
    bool is_flipped = false;
    for (; base.is(ops::permute_dims); base = base[0])
      is_flipped ^= base.attr("axes").integers() == Shape{1, 0};
    const Tensor* constant = base.graph->constant(base.id);
    const bool is_dense =
        constant
            ? constant->layout().permuted(is_flipped ? Shape{1, 0} : Shape{0, 1}).is_contiguous()
            : base.is(ops::placeholder) && !is_flipped;
    return is_dense ? matrix : once(pack_rows_op, matrix, {});
  }

  void round_operands(Call& call, int input_axis, int weight_axis) {
    call.inputs[0] = once(round_to_bf16_op, call[0], {{"axis", input_axis}});
    call.inputs[1] = once(round_to_bf16_op, call[1], {{"axis", weight_axis}});
  }

  struct Form {
    const Op* op;
    Attrs attrs;
    Value value;
  };

  bool may_round_;
  std::unordered_map<ValueId, std::vector<Form>> forms_;
};

}  // namespace

GraphPtr store_weights(const Graph& graph, bool may_round) {
  // For each value: whether products alone read it, as their right operand, and which way round.
  enum Use { kUnused = 0, kAsItIs = 1, kTransposed = 2, kOther = 4 };
  std::vector<int> uses(graph.value_count(), kUnused);
  for (ValueId id : graph.outputs) uses[id] = kOther;
  for (const Node& node : graph.nodes() | std::views::reverse) {
    const int later = uses[node.result()];
    if (std::ranges::none_of(node.results, [&](ValueId id) { return uses[id] != kUnused; }))
      continue;
    const bool flips = node.is(ops::permute_dims) && node.attrs["axes"].integers() == Shape{1, 0};
    const bool widens = node.is(ops::astype) && graph.type(node.result()).dtype == DType::float32 &&
                        is_half(graph.type(node.inputs[0]).dtype);
    for (int i = 0; i < node.inputs.size(); ++i) {
      int& use = uses[node.inputs[i]];
      if (node.is(ops::matmul) && i == 1) {
        use |= kAsItIs;
      } else if (flips && (later == kAsItIs || later == kTransposed)) {
        use |= later == kAsItIs ? kTransposed : kAsItIs;
      } else {
        use |= widens ? later : kOther;
      }
    }
  }

  const auto is_stored = [&](const Node& node) {
    const Tensor* weight = graph.constant(node.result());
    const int use = uses[node.result()];
    if (!weight || weight->rank() != 2 || !is_host(*weight) ||
        (use != kAsItIs && use != kTransposed) ||
        weight->layout().without_repeats().bytes() <
            std::max(kLeastStoredBytes, weight->layout().bytes()))
      return false;
    if (!is_half(weight->dtype())) return weight->dtype() == DType::float32 && !may_round;
    return !weight->layout().permuted(use == kAsItIs ? Shape{1, 0} : Shape{0, 1}).is_contiguous();
  };
  if (std::ranges::none_of(graph.nodes(), is_stored)) return graph.shared_from_this();
  return rewrite(graph, [&](Rewriter&, const Node& node) -> Values {
    if (!is_stored(node)) return {};
    const Value weight = *graph.constant(node.result());
    const bool is_flipped = uses[node.result()] == kTransposed;
    const Value b = is_flipped ? transposed(weight) : weight;
    const Value stored = is_half(b.dtype())
                             ? as_node(transposed(frozen_in_place(pack_rows_op({transposed(b)}))))
                             : unpack_matrix_op({as_node(frozen_in_place(pack_matrix_op({b})))},
                                                {{"shape", b.shape()}});
    return {is_flipped ? transposed(stored) : stored};
  });
}

GraphPtr pack_weights(const Graph& graph, bool may_round) {
  // The matrix units are so much quicker that it pays to pack a matrix for one product of many
  // rows.
  const auto is_packed_each_run = [&](const Node& node) {
    constexpr int64_t kManyRows = 64;
    const Dims &a = graph.type(node.inputs[0]).shape, &b = graph.type(node.inputs[1]).shape;
    return may_round && amx() && node.is(ops::matmul) && all_known(b) && a.back().known() &&
           !surely_less(product(a.slice(0, a.size() - 1)), kManyRows);
  };
  const auto has_weight = [&](const Node& node) {
    return (node.is(ops::matmul) || node.is(ops::conv)) &&
           graph.type(node.result()).dtype == DType::float32 &&
           (graph.producer(node.inputs[1]).is_constant || is_packed_each_run(node));
  };
  if (std::ranges::none_of(graph.nodes(), has_weight)) return graph.shared_from_this();
  Packer packer(may_round);
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> Values {
    if (!has_weight(node)) return {};
    const Type& result = graph.type(node.result());
    const Call call = rewriter.translate(node);
    if (node.is(ops::matmul)) return call[1].rank() == 2 ? Values{packer.matmul(call)} : Values();
    if (!all_known(call.attr("strides").dims()) || !all_known(call.attr("dilations").dims()))
      return {};
    return {packer.conv(call, result.shape.slice(2, result.rank()))};
  });
}

}  // namespace alnico::cpu
