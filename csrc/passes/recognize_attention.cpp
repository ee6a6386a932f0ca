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

Dims batch_of(const Dims& matrices) { return matrices.slice(0, matrices.size() - 2); }

Value with_batch(const Value& matrices, Dims batch) {
  batch.append({matrices.size(-2), matrices.size(-1)});
  return ops::reshape({matrices}, {{"shape", batch}});
}

// The operand for scores whose batch axes are regrouped, or null if it would have to be copied. One
// that is broadcast may vary only along axes that stay as they are.
Value regrouped(const Value& operand, const Dims& from, const Dims& to) {
  if (operand.rank() < 2) return operand;
  Dims own = batch_of(operand.shape());
  if (own == from) return with_batch(operand, to);
  while (!own.empty() && own[0] == 1) own.erase(0);
  const int count = own.size();
  const bool stays = count <= std::min(from.size(), to.size()) &&
                     std::equal(from.end() - count, from.end(), to.end() - count);
  return stays ? with_batch(operand, own) : Value();
}

// Looks through a reshape of the batch axes alone, such as one that folds the heads into them.
Match before_regrouping(const Rewriter& rewriter, const Match& value) {
  if (!value.is(ops::reshape) || rewriter.uses(value[0].id) != 1) return value;
  const Dims &to = value.type().shape, &from = value[0].type().shape;
  const bool keeps_matrices =
      std::min(to.size(), from.size()) >= 2 && std::equal(to.end() - 2, to.end(), from.end() - 2);
  return keeps_matrices ? value[0] : value;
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
  if (rewriter.uses(sum.id) != 1) return {};
  if (const Match inner = before_regrouping(rewriter, sum); inner != sum) {
    auto call = match_biased(rewriter, inner, value, terms);
    // The reshape moves to the operands.
    for (int i = 0; call && i < call->inputs.size(); ++i) {
      if (i == 2) continue;
      Value& operand = call->inputs[i];
      operand = regrouped(operand, batch_of(inner.type().shape), batch_of(sum.type().shape));
      if (!operand) return {};
    }
    return call;
  }
  if (terms == 0) return {};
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

// Matches such scores as they are, or replaced by a number where a mask says.
std::optional<Call> match_masked(Rewriter& rewriter, const Match& masked, const Match& value) {
  if (!masked.is(ops::where)) return match_biased(rewriter, masked, value, 2);
  if (rewriter.uses(masked.id) != 1) return {};
  const bool keeps_where_true = masked[2].scalar().has_value();
  const Match scores = masked[keeps_where_true ? 1 : 2], fill = masked[keeps_where_true ? 2 : 1];
  if (!fill.scalar() || fill.type().rank() > scores.type().rank()) return {};
  auto call = match_biased(rewriter, scores, value, 2);
  if (call) {
    if (call->inputs.size() > 3) call->op = &ops::biased_attention;
    const Value& condition = rewriter[masked[0].id];
    call->inputs.push_back(keeps_where_true ? condition : ops::logical_not({condition}));
    call->attrs.set("fill", *fill.scalar());
  }
  return call;
}

}  // namespace

GraphPtr recognize_attention(const Graph& graph, const Backend& backend) {
  if (!contains(graph, ops::softmax)) return graph.shared_from_this();
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> Values {
    const Match root{&graph, node.result()};
    if (!root.is(ops::matmul) || rewriter.uses(root[0].id) != 1) return {};
    // PyTorch exports where(isnan(weights), 0, weights) for rows that are masked out entirely.
    Match weights = before_regrouping(rewriter, root[0]);
    const bool zeroes_nan = weights.is(ops::where) && weights[0].is(ops::isnan) &&
                            weights[0][0] == weights[2] && weights[1].scalar() == 0.0 &&
                            weights[2].type() == weights.type();
    if (zeroes_nan) weights = weights[2];
    if (!weights.is(ops::softmax) || weights.attr("axis").integer() != weights.type().rank() - 1 ||
        rewriter.uses(weights.id) != 1 + zeroes_nan) {
      return {};
    }
    // The call takes the batch axes of the masks.
    const Match masked = before_regrouping(rewriter, weights[0]);
    if (masked != weights[0] && rewriter.uses(weights[0].id) != 1) return {};
    auto call = match_masked(rewriter, masked, root[1]);
    if (!call || (call->op == &ops::biased_attention && !backend.supports(*call))) return {};
    call->attrs.set("zero_rows", zeroes_nan ? ZeroRows::nan : ZeroRows::none);
    if (masked.type() == root[0].type()) return emit(std::move(*call));
    if (batch_of(root[1].type().shape) != batch_of(root[0].type().shape)) return {};
    call->inputs[2] = with_batch(call->inputs[2], batch_of(masked.type().shape));
    return {with_batch(emit(std::move(*call))[0], batch_of(root.type().shape))};
  });
}

}  // namespace alnico
