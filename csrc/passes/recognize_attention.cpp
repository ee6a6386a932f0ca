#include <cmath>

#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/linalg.h"
#include "ops/shape.h"
#include "passes/passes.h"
#include "passes/product.h"

namespace alnico {
namespace {

// Strips the numbers that multiply a value, into `scale`.
Match unscaled(const Rewriter& rewriter, const Match& value, double& scale) {
  const Product product(rewriter, value);
  if (product.factors.size() != 1 || product.factors[0].type() != value.type() ||
      !std::isnormal(product.scale))
    return value;
  scale *= product.scale;
  return product.factors[0];
}

// Matches query @ keys, with a scale on either operand or on the product, as a call that still
// lacks its mask.
std::optional<Call> match_scores(Rewriter& rewriter, const Match& scores, const Match& value) {
  double scale = 1;
  const Match product = unscaled(rewriter, scores, scale);
  if (!product.is(ops::matmul) || rewriter.uses(scores.id) != 1 || rewriter.uses(product.id) != 1)
    return {};
  const Match query = unscaled(rewriter, product[0], scale),
              keys = unscaled(rewriter, product[1], scale);
  if (std::min({query.type().rank(), keys.type().rank(), value.type().rank()}) < 2) return {};
  const Value key = ops::matrix_transpose({rewriter[keys.id]});
  if (surely_differ(key.size(-2), rewriter[value.id].size(-2)))
    return {};  // The mask widens the scores.
  return Call{&ops::attention, {rewriter[query.id], key, rewriter[value.id]}, {{"scale", scale}}};
}

// Matches scores to which at most `terms` tensors are added, such as a position bias and a mask.
std::optional<Call> match_biased(Rewriter& rewriter, const Match& sum, const Match& value,
                                 int terms) {
  if (auto call = match_scores(rewriter, sum, value)) return call;
  if (terms == 0 || rewriter.uses(sum.id) != 1) return {};
  return sum.either(ops::add, [&](Match scores, Match term) {
    auto call = match_biased(rewriter, scores, value, terms - 1);
    if (call && call->inputs.size() == 3) {
      call->inputs.push_back(rewriter[term.id]);
    } else if (call) {
      call->inputs[3] = call->inputs[3] + rewriter[term.id];
    }
    return call;
  });
}

// Matches scores that are left alone, added to a mask, or replaced by a number where a mask says.
std::optional<Call> match_masked(Rewriter& rewriter, const Match& masked, const Match& value) {
  if (!masked.is(ops::where)) return match_biased(rewriter, masked, value, 2);
  if (rewriter.uses(masked.id) != 1) return {};
  const bool keeps_where_true = masked[2].scalar().has_value();
  const Match scores = masked[keeps_where_true ? 1 : 2], fill = masked[keeps_where_true ? 2 : 1];
  if (!fill.scalar() || fill.type().rank() > scores.type().rank()) return {};
  auto call = match_scores(rewriter, scores, value);
  if (call) {
    const Value& condition = rewriter[masked[0].id];
    call->inputs.push_back(keeps_where_true ? condition : ops::logical_not({condition}));
    call->attrs.set("fill", *fill.scalar());
  }
  return call;
}

}  // namespace

GraphPtr recognize_attention(const Graph& graph) {
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> Values {
    const Match root{&graph, node.result()};
    if (!root.is(ops::matmul) || rewriter.uses(root[0].id) != 1) return {};
    // PyTorch exports where(isnan(weights), 0, weights) for rows that are masked out entirely.
    Match weights = root[0];
    const bool zeroes_nan = weights.is(ops::where) && weights[0].is(ops::isnan) &&
                            weights[0][0] == weights[2] && weights[1].scalar() == 0.0 &&
                            weights[2].type() == weights.type();
    if (zeroes_nan) weights = weights[2];
    if (!weights.is(ops::softmax) || weights.attr("axis").integer() != weights.type().rank() - 1 ||
        rewriter.uses(weights.id) != 1 + zeroes_nan) {
      return {};
    }
    auto call = match_masked(rewriter, weights[0], root[1]);
    if (!call) return {};
    call->attrs.set("zero_rows", zeroes_nan ? "nan" : "none");
    return emit(std::move(*call));
  });
}

}  // namespace alnico
