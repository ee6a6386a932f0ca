#include <cmath>
#include <numbers>

#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/decoding.h"
#include "ops/normalization.h"
#include "ops/norms.h"
#include "ops/reduction.h"
#include "ops/shape.h"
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

// Matches x / sqrt(mean(x^2) + eps) over the trailing axes. `x` is the numerator and `padded` what
// is under the root. If x has had its mean taken off, that is a layer norm, and otherwise an RMS
// norm.
std::optional<Call> match_normalize(Rewriter& rewriter, const Match& x, const Match& padded) {
  return padded.either(ops::add, [&](Match power, Match eps) -> std::optional<Call> {
    if (!eps.scalar() || eps.type().rank() > x.type().rank() ||
        !is_kept_reduction(power, ops::mean))
      return {};
    const Shape axes = power.attr("axes").integers();
    if (axes.empty() || axes != axis_range(axes[0], x.type().rank())) return {};
    const Match square = power[0];
    if (!square.is(ops::multiply) || square[0] != x || square[1] != x) return {};
    const Attrs attrs = {{"axis", axes[0]}, {"eps", *eps.scalar()}};
    const bool is_centered = x.is(ops::subtract) && is_kept_reduction(x[1], ops::mean) &&
                             x[1][0] == x[0] && x[1].attr("axes") == power.attr("axes");
    if (is_centered) return Call{&ops::layer_norm, {rewriter[x[0].id]}, attrs};
    return Call{&ops::rms_norm, {rewriter[x.id]}, attrs};
  });
}

// Matches either norm with exactly `operands` of x, weight and bias.
std::optional<Call> match_norm(Rewriter& rewriter, const Match& root, int operands) {
  if (operands > 1) {
    return root.either(
        operands == 3 ? ops::add : ops::multiply,
        [&](Match inner, Match parameter) -> std::optional<Call> {
          auto call = rewriter.uses(inner.id) == 1 ? match_norm(rewriter, inner, operands - 1)
                                                   : std::nullopt;
          const Dims& shape = inner.type().shape;
          if (!call || operands > call->op->inputs.most ||
              parameter.type().shape != shape.slice(call->attr("axis").integer(), shape.size()))
            return {};
          call->inputs.push_back(rewriter[parameter.id]);
          return call;
        });
  }
  if (root.is(ops::divide) && root[1].is(ops::sqrt))
    return match_normalize(rewriter, root[0], root[1][0]);
  return root.either(ops::multiply, [&](Match x, Match inverse) -> std::optional<Call> {
    if (x.type() != root.type()) return {};
    if (inverse.is(ops::pow) && inverse[1].scalar() == -0.5)
      return match_normalize(rewriter, x, inverse[0]);
    if (inverse.is(ops::rsqrt)) return match_normalize(rewriter, x, inverse[0]);
    if (!inverse.is(ops::divide) || inverse[0].scalar() != 1.0 || !inverse[1].is(ops::sqrt))
      return {};
    return match_normalize(rewriter, x, inverse[1][0]);
  });
}

bool is_on_last_axis(const Match& x, const Op& op) {
  return x.is(op) && x.attr("axis").integer() == x.type().rank() - 1;
}

// Whether `half` is the first or the second half of the last axis of x.
bool is_half_of(const Match& half, const Match& x, int which) {
  if (!is_on_last_axis(half, ops::slice) || half[0] != x) return false;
  const Dim& size = x.type().shape.back();
  const auto [start, length, step] = ops::resolve_slice(size, half.node().attrs);
  return step == 1 && length * 2 == size && start == length * which;
}

// Whether a table of a rotary embedding has this many entries, and leaves the shape of x alone.
bool is_table(const Match& table, const Match& x, const Dim& entries) {
  const Dims &own = table.type().shape, &shape = x.type().shape;
  const auto fits = [](const Dim& size, const Dim& target) { return size == 1 || size == target; };
  return !own.empty() && own.size() <= shape.size() && own.back() == entries &&
         std::equal(own.begin(), own.end() - 1, shape.end() - own.size(), fits);
}

// Matches half * table, and gives the table.
MaybeMatch table_of(const Match& term, const Match& x, int which) {
  return term.either(ops::multiply, [&](Match half, Match table) {
    return is_half_of(half, x, which) && is_table(table, x, half.type().shape.back())
               ? MaybeMatch(table)
               : std::nullopt;
  });
}

// For the halves a and b of x, matches concat(a * cos - b * sin, b * cos + a * sin).
Value match_rotary_by_pairs(Rewriter& rewriter, const Match& root) {
  if (!is_on_last_axis(root, ops::concat) || root.node().inputs.size() != 2 ||
      !root[0].is(ops::subtract))
    return {};
  return root[0][0].either(ops::multiply, [&](Match a, Match) -> Value {
    if (!a.is(ops::slice)) return {};
    const Match x = a[0];
    const MaybeMatch cos = table_of(root[0][0], x, 0), sin = table_of(root[0][1], x, 1);
    const bool completes = cos && sin && root[1].either(ops::add, [&](Match first, Match second) {
      return table_of(first, x, 1) == cos && table_of(second, x, 0) == sin;
    });
    return completes ? ops::rotary_embedding({rewriter[x.id], rewriter[cos->id], rewriter[sin->id]})
                     : Value();
  });
}

// The same as x * cos + concat(-b, a) * sin.
Value match_rotary_by_features(Rewriter& rewriter, const Match& root) {
  return root.either(ops::add, [&](Match direct, Match crossed) {
    return crossed.either(ops::multiply, [&](Match turned, Match sin) -> Value {
      if (!is_on_last_axis(turned, ops::concat) || turned.node().inputs.size() != 2 ||
          !turned[0].is(ops::negative))
        return {};
      return direct.either(ops::multiply, [&](Match x, Match cos) -> Value {
        if (!is_half_of(turned[0][0], x, 1) || !is_half_of(turned[1], x, 0)) return {};
        const Dim& size = x.type().shape.back();
        if (!is_table(cos, x, size) || !is_table(sin, x, size)) return {};
        return ops::rotary_embedding({rewriter[x.id], rewriter[cos.id], rewriter[sin.id]});
      });
    });
  });
}

// x * sigmoid(x), or x * hardsigmoid(x) with the usual slope.
Value match_self_gate(Rewriter& rewriter, const Match& root) {
  if (root.type().dtype != DType::float32) return {};
  return root.either(ops::multiply, [&](const Match& x, const Match& gate) -> Value {
    const bool is_hard = gate.is(ops::hardsigmoid) &&
                         static_cast<float>(gate.attr("alpha").real()) == 1.0f / 6 &&
                         gate.attr("beta").real() == 0.5;
    if (!(is_hard || gate.is(ops::sigmoid)) || gate[0] != x || rewriter.uses(gate.id) != 1)
      return {};
    return (is_hard ? ops::hardswish : ops::silu)({rewriter[x.id]});
  });
}

}  // namespace

GraphPtr recognize_layers(const Graph& graph) {
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> Values {
    const Match root{&graph, node.result()};
    if (!is_kind(root.type().dtype, kFloat)) return {};
    if (const Value rotary = match_rotary_by_pairs(rewriter, root)) return {rotary};
    if (!node.op->elementwise) return {};
    if (const Value rotary = match_rotary_by_features(rewriter, root)) return {rotary};
    if (const Value gelu = match_gelu(rewriter, root)) return {gelu};
    if (const Value gated = match_self_gate(rewriter, root)) return {gated};
    if (const Value softmax = match_softmax(rewriter, root)) return {softmax};
    // A shorter match made earlier becomes dead once a longer one covers it.
    for (int operands = 3; operands > 0; --operands) {
      if (auto call = match_norm(rewriter, root, operands)) return emit(std::move(*call));
    }
    return {};
  });
}

}  // namespace alnico
