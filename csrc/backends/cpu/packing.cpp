#include "backends/cpu/packing.h"

#include "backends/cpu/kernels/gemm.h"
#include "ops/convolution.h"
#include "ops/linalg.h"
#include "passes/rewriter.h"

namespace alnico::cpu {

using enum Attr::Kind;

const Op round_to_pairs_op({
    .name = "round_to_pairs",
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

const Op packed_matmul_op({
    .name = "packed_matmul",
    .inputs = {2},
    .attributes = {{"shape", integers}, {"pairs", flag}},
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

Filter filter_of(const Attrs& attrs) {
  return {attrs["shape"].integers(), attrs["groups"].integer(),
          static_cast<ConvMethod>(attrs["method"].integer())};
}

namespace {

class Packer {
 public:
  explicit Packer(bool may_round) : may_round_(may_round) {}

  Value matmul(Call call) {
    const int last = call[0].rank() - 1;
    const bool pairs = may_round_ && call[0].size(last).known();
    if (pairs) round_operands(call, last, 0);
    return packed_matmul_op({call[0], once(pack_matrix_op, call[1], {})},
                            {{"shape", call[1].shape()}, {"pairs", pairs}});
  }

  Value conv(Call call, const Dims& positions) {
    const ConvMethod method = choose_conv_method(
        to_shape(call[1].shape()), call.attr("groups").integer(), call.attr("strides").integers(),
        call.attr("dilations").integers(), all_known(positions) ? to_shape(positions) : Shape(),
        may_round_ && call[0].size(1).known());
    if (method == ConvMethod::pairs) round_operands(call, 1, 1);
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

  void round_operands(Call& call, int input_axis, int weight_axis) {
    call.inputs[0] = once(round_to_pairs_op, call[0], {{"axis", input_axis}});
    call.inputs[1] = once(round_to_pairs_op, call[1], {{"axis", weight_axis}});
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

GraphPtr pack_weights(const Graph& graph, bool may_round) {
  const auto has_weight = [&](const Node& node) {
    return (node.is(ops::matmul) || node.is(ops::conv)) &&
           graph.type(node.result()).dtype == DType::float32 &&
           graph.producer(node.inputs[1]).is_constant;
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
