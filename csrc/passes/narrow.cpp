#include <ranges>

#include "ir/builtin.h"
#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/convolution.h"
#include "ops/decoding.h"
#include "ops/elementwise.h"
#include "ops/linalg.h"
#include "ops/normalization.h"
#include "ops/norms.h"
#include "ops/shape.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace alnico {
namespace {

bool is_among(const Node& node, std::initializer_list<const Op*> list) {
  return std::ranges::find(list, node.op) != list.end();
}

bool is_product(const Node& node) {
  return is_among(node, {&ops::matmul, &ops::conv, &ops::conv_transpose, &ops::attention});
}

// Operations that lose little in half precision. Sums, powers and exponentials are not among them.
bool can_follow(const Node& node) {
  using namespace ops;
  if (node.is(multiply)) return node.inputs[0] != node.inputs[1];
  return node.op->view ||
         is_among(node, {&add,      &subtract,   &maximum,     &minimum,          &at_least,
                         &at_most,  &where,      &relu,        &leaky_relu,       &gelu,
                         &sigmoid,  &silu,       &hardsigmoid, &hardswish,        &ops::tanh,
                         &softmax,  &layer_norm, &rms_norm,    &rotary_embedding, &max_pool,
                         &avg_pool, &concat,     &pad});
}

// Masks hold the lowest float32, which must not become infinite.
Value saturated(const Value& x) {
  constexpr double kLargest = 65504;
  return ops::where({ops::isinf({x}), x, ops::clip({x, -kLargest, kLargest})});
}

}  // namespace

GraphPtr narrow_products(const Graph& graph, DType half) {
  // What leads to no product, such as an optimiser's update, stays in float32.
  std::vector<bool> feeds_product(graph.value_count());
  for (const Node& node : graph.nodes() | std::views::reverse) {
    if (!is_product(node) &&
        std::ranges::none_of(node.results, [&](ValueId id) { return feeds_product[id]; }))
      continue;
    for (ValueId id : node.inputs) feeds_product[id] = true;
  }
  // What a float32 value has become is its narrow form, widened again. That is dead if no one needs
  // it.
  std::vector<Value> narrow(graph.value_count());
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> Values {
    const auto is_narrow = [&](ValueId id) { return !!narrow[id]; };
    if (graph.type(node.result()).dtype != DType::float32 || node.is_constant ||
        !(is_product(node) || (feeds_product[node.result()] && can_follow(node) &&
                               std::ranges::any_of(node.inputs, is_narrow))))
      return {};
    Call call = rewriter.translate(node);
    for (int i = 0; i < call.inputs.size(); ++i) {
      Value& input = call.inputs[i];
      if (narrow[node.inputs[i]]) {
        input = narrow[node.inputs[i]];
      } else if (input.dtype() == DType::float32) {
        const bool may_be_mask = half == DType::float16 && (!is_product(node) || i == 3);
        input = cast(may_be_mask ? saturated(input) : input, half);
      }
    }
    return {cast(narrow[node.result()] = emit(std::move(call))[0], DType::float32)};
  });
}

}  // namespace alnico
