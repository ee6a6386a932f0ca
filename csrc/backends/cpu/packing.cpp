#include "backends/cpu/packing.h"

#include "backends/cpu/kernels/gemm.h"
#include "ops/convolution.h"
#include "ops/linalg.h"
#include "passes/rewriter.h"

namespace alnico::cpu {

using enum Attr::Kind;

const Op pack_matrix_op({
    .name = "pack_matrix",
    .inputs = {1},
    .infer = [](Call& call) -> Types {
      return {{DType::float32, {packed_size(call[0].size(0).value(), call[0].size(1).value())}}};
    },
    .is_public = false,
});

const Op packed_matmul_op({
    .name = "matmul",
    .inputs = {2},
    .attributes = {{"shape", integers}},
    .infer = [](Call& call) -> Types {
      return {{DType::float32, ops::matmul_shape(call[0].shape(), call.attr("shape").dims())}};
    },
    .is_public = false,
});

const Op pack_filter_op({
    .name = "pack_filter",
    .inputs = {1},
    .attributes = {{"shape", integers}, {"groups", integer}, {"method", integer}},
    .infer = [](Call& call) -> Types {
      return {{DType::float32, {packed_size(filter_of(call.attrs))}}};
    },
    .is_public = false,
});

const Op packed_conv_op({
    .name = "conv",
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
    .is_public = false,
});

Filter filter_of(const Attrs& attrs) {
  return {attrs["shape"].integers(), attrs["groups"].integer(),
          static_cast<ConvMethod>(attrs["method"].integer())};
}

GraphPtr pack_weights(const Graph& graph) {
  // A weight that several nodes use is packed once in each form.
  std::unordered_map<ValueId, std::vector<std::pair<Attrs, Value>>> packed;
  const auto pack = [&](const Op& op, const Value& weight, const Attrs& attrs) {
    auto& forms = packed[weight.id()];
    const auto found = std::ranges::find(forms, attrs, &std::pair<Attrs, Value>::first);
    return found != forms.end() ? found->second
                                : forms.emplace_back(attrs, op({weight}, attrs)).second;
  };

  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> Values {
    if (!node.is(ops::matmul) && !node.is(ops::conv)) return {};
    const Type& result = graph.type(node.result());
    if (result.dtype != DType::float32 || !graph.producer(node.inputs[1]).is_constant) return {};
    Call call = rewriter.translate(node);
    const Value& weight = call[1];
    if (node.is(ops::matmul)) {
      if (weight.rank() != 2) return {};
      return {packed_matmul_op({call[0], pack(pack_matrix_op, weight, {})},
                               {{"shape", weight.shape()}})};
    }
    if (!all_known(call.attr("strides").dims()) || !all_known(call.attr("dilations").dims()))
      return {};
    const Dims positions = result.shape.slice(2, result.rank());
    const ConvMethod method = choose_conv_method(
        to_shape(weight.shape()), call.attr("groups").integer(), call.attr("strides").integers(),
        call.attr("dilations").integers(), all_known(positions) ? to_shape(positions) : Shape());
    const Attrs filter = {{"shape", weight.shape()},
                          {"groups", call.attr("groups")},
                          {"method", static_cast<int>(method)}};
    for (const auto& [name, value] : filter) call.attrs.set(name, value);
    return {packed_conv_op({call[0], pack(pack_filter_op, weight, filter)}, call.attrs)};
  });
}

}  // namespace alnico::cpu
