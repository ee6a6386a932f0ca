#include <cmath>
#include <numbers>

#include "ops/activation.h"
#include "ops/normalization.h"
#include "ops/reduction.h"
#include "passes/passes.h"
#include "passes/product.h"

namespace alnico {
namespace {

using MaybeMatch = std::optional<Match>;

// Exporters round their constants, but another constant is another function.
bool is_near(double value, double wanted, DType dtype) {
  const double tolerance = dtype == DType::float64 ? 1e-15 : dtype == DType::float32 ? 1e-5 : 4e-3;
  return std::abs(value - wanted) <= tolerance * wanted;
}

// Matches y + 1, and gives y.
MaybeMatch one_plus(const Match& sum) {
  return sum.either(ops::add, [](Match y, Match one) {
    return one.scalar() == 1.0 ? MaybeMatch(y) : std::nullopt;
  });
}

// Matches sqrt(2 / pi) * (x + 0.044715 * x^3), or the same with x taken out of the brackets.
bool is_tanh_gelu_argument(const Rewriter& rewriter, const Match& argument, const Match& x) {
  const DType dtype = x.type().dtype;
  Product outer(rewriter, argument);
  if (!is_near(outer.scale, std::numbers::sqrt2 * std::numbers::inv_sqrtpi, dtype)) return false;
  const size_t taken_out = std::erase(outer.factors, x);
  if (taken_out > 1 || outer.factors.size() != 1) return false;
  return outer.factors[0].either(ops::add, [&](Match first, Match second) {
    const Product term(rewriter, second);
    return (taken_out ? first.scalar() == 1.0 : first == x) && term.is_power(x, 3 - taken_out) &&
           is_near(term.scale, 0.044715, dtype);
  });
}

Value match_gelu(Rewriter& rewriter, const Match& root) {
  if (!root.is(ops::multiply) && !root.is(ops::divide)) return {};
  const Product product(rewriter, root);
  if (product.scale != 0.5 || product.factors.size() != 2) return {};
  for (int i = 0; i < 2; ++i) {
    const Match x = product.factors[i];
    const MaybeMatch gate = one_plus(product.factors[1 - i]);
    if (!gate || x.type() != root.type()) continue;
    if (gate->is(ops::erf)) {
      const Product argument(rewriter, (*gate)[0]);
      if (argument.is_power(x, 1) &&
          is_near(argument.scale, 1 / std::numbers::sqrt2, x.type().dtype)) {
        return ops::gelu({rewriter[x.id]});
      }
    } else if (gate->is(ops::tanh) && is_tanh_gelu_argument(rewriter, (*gate)[0], x)) {
      return ops::gelu({rewriter[x.id]}, {{"approximate", ops::GeluForm::tanh}});
    }
  }
  return {};
}

bool is_kept_reduction(const Match& value, const Op& op) {
  return value.is(op) && value.attr("keepdims").flag();
}

// Matches e / sum(e), where e = exp(x - max(x)).
Value match_softmax(Rewriter& rewriter, const Match& root) {
  if (!root.is(ops::divide) || !root[0].is(ops::exp) || !root[0][0].is(ops::subtract)) return {};
  const Match total = root[1], x = root[0][0][0], peak = root[0][0][1];
  if (!is_kept_reduction(total, ops::sum) || total[0] != root[0]) return {};
  if (!is_kept_reduction(peak, ops::max) || peak[0] != x) return {};
  const Dims& axes = total.attr("axes").dims();
  if (axes.size() != 1 || peak.attr("axes").dims() != axes) return {};
  return ops::softmax({rewriter[x.id]}, {{"axis", axes[0]}});
}

// Matches (x - mean(x)) / sqrt(mean((x - mean(x))^2) + eps) over the trailing axes. `centered` is
// the numerator and `padded` what is under the root.
std::optional<Call> match_standardize(Rewriter& rewriter, const Match& centered,
                                      const Match& padded) {
  if (!centered.is(ops::subtract)) return {};
  const Match x = centered[0], mean = centered[1];
  if (!is_kept_reduction(mean, ops::mean) || mean[0] != x) return {};
  const Shape axes = mean.attr("axes").integers();
  if (axes.empty() || axes != axis_range(axes[0], x.type().rank())) return {};
  return padded.either(ops::add, [&](Match variance, Match eps) -> std::optional<Call> {
    if (!eps.scalar() || eps.type().rank() > x.type().rank() ||
        !is_kept_reduction(variance, ops::mean) || variance.attr("axes") != mean.attr("axes"))
      return {};
    const Match square = variance[0];
    if (!square.is(ops::multiply) || square[0] != centered || square[1] != centered) return {};
    return Call{&ops::layer_norm, {rewriter[x.id]}, {{"axis", axes[0]}, {"eps", *eps.scalar()}}};
  });
}

// Matches a layer norm with exactly `operands` of x, weight and bias.
std::optional<Call> match_layer_norm(Rewriter& rewriter, const Match& root, int operands) {
  if (operands > 1) {
    return root.either(operands == 3 ? ops::add : ops::multiply,
                       [&](Match inner, Match parameter) -> std::optional<Call> {
                         auto call = rewriter.uses(inner.id) == 1
                                         ? match_layer_norm(rewriter, inner, operands - 1)
                                         : std::nullopt;
                         const Dims& shape = inner.type().shape;
                         if (!call || parameter.type().shape !=
                                          shape.slice(call->attr("axis").integer(), shape.size()))
                           return {};
                         call->inputs.push_back(rewriter[parameter.id]);
                         return call;
                       });
  }
  if (root.is(ops::divide) && root[1].is(ops::sqrt))
    return match_standardize(rewriter, root[0], root[1][0]);
  return root.either(ops::multiply, [&](Match centered, Match inverse) -> std::optional<Call> {
    if (centered.type() != root.type()) return {};
    if (inverse.is(ops::pow) && inverse[1].scalar() == -0.5)
      return match_standardize(rewriter, centered, inverse[0]);
    if (!inverse.is(ops::divide) || inverse[0].scalar() != 1.0 || !inverse[1].is(ops::sqrt))
      return {};
    return match_standardize(rewriter, centered, inverse[1][0]);
  });
}

}  // namespace

GraphPtr recognize_layers(const Graph& graph) {
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> Values {
    const Match root{&graph, node.result()};
    if (!node.op->elementwise || !is_kind(root.type().dtype, kFloat)) return {};
    if (const Value gelu = match_gelu(rewriter, root)) return {gelu};
    if (const Value softmax = match_softmax(rewriter, root)) return {softmax};
    // A shorter match made earlier becomes dead once a longer one covers it.
    for (int operands = 3; operands > 0; --operands) {
      if (auto call = match_layer_norm(rewriter, root, operands)) return emit(std::move(*call));
    }
    return {};
  });
}

}  // namespace alnico
