#include "backends/cuda/prepare.h"

#include "backends/cuda/lower/depthwise.h"
#include "ops/arrange.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/normalization.h"
#include "ops/reduction.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace alnico::cuda {
namespace {

// A constant filter is stored in the order in which it is read.
Values with_filter_in_order(Call conv) {
  const Shape order = filter_order(conv[1].shape(), conv.attr("groups").dim());
  const Value stored = ops::copy({ops::in_order(conv[1], order)});
  conv.inputs[1] = ops::in_order(stored, ops::inverse_order(order));
  return emit(std::move(conv));
}

// One pass finds both moments, about the mean of a sample. A sixteenth of the values has its mean
// within four deviations of theirs, so the variance loses at most four bits when they cancel.
Values batch_norm_in_two_passes(Call norm) {
  constexpr int kSampledShare = 16;
  const DType dtype = norm[0].dtype();
  for (Value& input : norm.inputs) input = at_least_float32(input);
  const Value x = norm[0];
  Shape others = axis_range(0, x.rank());
  others.erase(1);
  const auto mean = [&](const Value& terms) { return ops::mean({terms}, {{"axes", others}}); };

  const Dim sampled = floor_div(x.size(0) + (kSampledShare - 1), kSampledShare);
  const Value guess = mean(ops::between(x, 0, {}, sampled));
  const Value centered = x - ops::along(guess, 1, x.rank()), error = mean(centered);
  const Value middle = guess + error,
              variance = ops::maximum({mean(centered * centered) - error * error, 0});

  Values operands = {x, middle, variance};
  operands.append(norm.inputs.slice(1, norm.inputs.size()));
  return {cast(ops::batch_norm(operands, norm.attrs), dtype), cast(middle, dtype),
          cast(variance, dtype)};
}

}  // namespace

GraphPtr prepare_graph(const Graph& graph) {
  return rewrite(*join_sibling_products(graph), [](Rewriter& rewriter, const Node& node) -> Values {
    if (node.is(ops::batch_norm_training))
      return batch_norm_in_two_passes(rewriter.translate(node));
    if (node.is(ops::conv) && rewriter.source().producer(node.inputs[1]).is_constant)
      return with_filter_in_order(rewriter.translate(node));
    return {};
  });
}

}  // namespace alnico::cuda
