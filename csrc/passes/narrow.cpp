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
  return is_among(node, {&ops::matmul, &ops::conv, &ops::conv_transpose, &ops::conv_weight_gradient,
                         &ops::attention, &ops::attention_gradient});
}

// Operations that lose little in half precision. Sums, powers and exponentials are not among them.
bool can_follow(const Node& node) {
  using namespace ops;
  if (node.is(multiply)) return node.inputs[0] != node.inputs[1];
  return node.op->view || is_among(node, {&add,
                                          &subtract,
                                          &maximum,
                                          &minimum,
                                          &at_least,
                                          &at_most,
                                          &where,
                                          &relu,
                                          &leaky_relu,
                                          &gelu,
                                          &sigmoid,
                                          &silu,
                                          &hardsigmoid,
                                          &hardswish,
                                          &ops::tanh,
                                          &softmax,
                                          &layer_norm,
                                          &rms_norm,
                                          &rotary_embedding,
                                          &max_pool,
                                          &max_pool_gradient,
                                          &avg_pool,
                                          &concat,
                                          &pad,
                                          &interleave});
}

// These need their statistics in float32, so only their first result is narrowed.
bool is_batch_norm(const Node& node) {
  return is_among(node, {&ops::batch_norm, &ops::batch_norm_training, &ops::batch_norm_gradient});
}

bool is_mask(const Node& node, int input) {
  return input == 3 && (node.is(ops::attention) || node.inputs.size() == 5);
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
  // A matrix that products read both plain and transposed is rounded once.
  const auto rounded = [&](const auto& self, Rewriter& rewriter, ValueId id) -> Value {
    const Node& producer = graph.producer(id);
    if (producer.is_constant || !is_among(producer, {&ops::permute_dims, &ops::reshape}))
      return cast(rewriter[id], half);
    Call view = rewriter.translate(producer);
    view.inputs[0] = self(self, rewriter, producer.inputs[0]);
    return emit(std::move(view))[0];
  };
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> Values {
    const auto is_narrow = [&](ValueId id) { return !!narrow[id]; };
    if (graph.type(node.result()).dtype != DType::float32 || node.is_constant) return {};
    const bool follows =
        feeds_product[node.result()] && std::ranges::any_of(node.inputs, is_narrow);
    if (follows && is_batch_norm(node)) {
      Values results = emit(rewriter.translate(node));
      results[0] = cast(narrow[node.result()] = cast(results[0], half), DType::float32);
      return results;
    }
    if (!is_product(node) && !(follows && can_follow(node))) return {};
    Call call = rewriter.translate(node);
    for (int i = 0; i < call.inputs.size(); ++i) {
      Value& input = call.inputs[i];
      if (narrow[node.inputs[i]]) {
        input = narrow[node.inputs[i]];
      } else if (input.dtype() == DType::float32) {
        const bool may_be_mask = half == DType::float16 && (!is_product(node) || is_mask(node, i));
        input =
            may_be_mask ? cast(saturated(input), half) : rounded(rounded, rewriter, node.inputs[i]);
      }
    }
    Values results = emit(std::move(call));
    for (int i = 0; i < results.size(); ++i)
      results[i] = cast(narrow[node.results[i]] = results[i], DType::float32);
    return results;
  });
}

}  // namespace alnico
