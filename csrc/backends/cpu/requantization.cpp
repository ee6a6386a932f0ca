#include "backends/cpu/requantization.h"

#include <cmath>

#include "backends/cpu/int8_ops.h"
#include "ir/builtin.h"
#include "ops/activation.h"
#include "ops/arrange.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/quantization.h"
#include "passes/match.h"
#include "passes/rewriter.h"

namespace alnico::cpu {
namespace {

// The constants of a `quantize` or a `dequantize` between float32 and bytes.
struct ByteScale {
  DType dtype;
  double scale, zero;

  bool operator==(const ByteScale&) const = default;
};

std::optional<ByteScale> byte_scale(const Match& x, const Op& op) {
  if (!x.is(op)) return {};
  const bool quantizes = &op == &ops::quantize;
  const DType bytes = (quantizes ? x : x[0]).type().dtype,
              floats = (quantizes ? x[0] : x).type().dtype;
  const std::optional<double> scale = x[1].scalar(), zero = x[2].scalar();
  if (size_of(bytes) != 1 || floats != DType::float32 || !scale || !std::isnormal(*scale) ||
      *scale < 0 || !zero || *zero != std::round(*zero) || std::abs(*zero) > UINT8_MAX)
    return {};
  return ByteScale{bytes, *scale, *zero};
}

class Requantizer {
 public:
  Requantizer(Rewriter& rewriter, const ByteScale& target) : rewriter_(rewriter), target_(target) {
    const bool is_signed = target.dtype == DType::int8;
    low_ = (is_signed ? INT8_MIN : 0) - target.zero;
    high_ = (is_signed ? INT8_MAX : UINT8_MAX) - target.zero;
  }

  // x as the target's bytes, or null.
  Value quantized(Match x) {
    if (const Value peaks = pooled(x)) return peaks;
    while (rewriter_.uses(x.id) == 1 && absorb_bound(x)) x = x[0];
    if (const Value sum = added(x)) return sum;
    return multiplied(x);
  }

 private:
  // Clamping twice is clamping once, to the inner bounds as the outer ones leave them.
  bool absorb_bound(const Match& x) {
    const bool is_lower = x.is(ops::relu) || x.is(ops::maximum) || x.is(ops::at_least);
    if (!is_lower && !x.is(ops::minimum) && !x.is(ops::at_most)) return false;
    const std::optional<double> bound = x.is(ops::relu) ? 0 : x[1].scalar();
    if (!bound || std::isnan(*bound) || x[0].type() != x.type()) return false;
    (is_lower ? low_ : high_) = std::clamp(*bound / target_.scale, low_, high_);
    return true;
  }

  Attrs requantizing(Attrs attrs) const {
    attrs.set("dtype", target_.dtype);
    attrs.set("low", low_);
    attrs.set("high", high_);
    attrs.set("zero", static_cast<int64_t>(target_.zero));
    return attrs;
  }

  Value pooled(const Match& x) {
    if (!x.is(ops::max_pool) || byte_scale(x[0], ops::dequantize) != target_) return {};
    return ops::max_pool({rewriter_[x[0][0].id]}, rewriter_.translate(x.node()).attrs);
  }

  Value added(const Match& x) {
    if (!x.is(ops::add)) return {};
    const auto a = byte_scale(x[0], ops::dequantize), b = byte_scale(x[1], ops::dequantize);
    if (!a || !b || x[0].type() != x[1].type()) return {};
    return int8_add_op({rewriter_[x[0][0].id], rewriter_[x[1][0].id]},
                       requantizing({{"a_scale", a->scale / target_.scale},
                                     {"b_scale", b->scale / target_.scale},
                                     {"a_zero", static_cast<int64_t>(a->zero)},
                                     {"b_zero", static_cast<int64_t>(b->zero)}}));
  }

  Value multiplied(Match x) {
    // From the outside in: each addition or multiplication, and its constant.
    std::vector<std::pair<const Op*, Match>> steps;
    const Type& type = x.type();
    while (rewriter_.uses(x.id) == 1 && (x.is(ops::add) || x.is(ops::multiply))) {
      const int side = x[0].node().is_constant;
      if (!x[1 - side].node().is_constant || x[side].type() != type) return {};
      steps.emplace_back(x.node().op, x[1 - side]);
      x = x[side];
    }
    if (!x.is(ops::astype) || rewriter_.uses(x.id) != 1) return {};
    x = x[0];
    if (!(x.is(int8_matmul_op) || x.is(int8_conv_op)) || rewriter_.uses(x.id) != 1) return {};

    const int axis = x.is(int8_conv_op) ? 1 : type.rank() - 1;
    const Dims columns = {type.shape[axis]};
    Value scales = as_node(cast(1 / target_.scale, DType::float64)),
          biases = cast(0, DType::float64);
    for (const auto& [op, constant] : steps) {
      const Dims& shape = constant.type().shape;
      const int along = axis - type.rank() + shape.size();
      if (product(shape) != 1 && (along < 0 || shape[along] != product(shape))) return {};
      const Value term =
          scales * ops::with_shape(cast(rewriter_[constant.id], DType::float64), {product(shape)});
      (op == &ops::add ? biases : scales) = op == &ops::add ? biases + term : term;
    }
    Call call = rewriter_.translate(x.node());
    for (const Value& vector : {scales, biases})
      call.inputs.push_back(cast(ops::spread_to(as_node(vector), columns), DType::float32));
    call.attrs = requantizing(call.attrs);
    return emit(std::move(call))[0];
  }

  Rewriter& rewriter_;
  ByteScale target_;
  double low_, high_;  // In steps from the zero point.
};

}  // namespace

GraphPtr fuse_requantization(const Graph& graph) {
  if (!contains(graph, ops::quantize)) return graph.shared_from_this();
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> Values {
    const Match root{&graph, node.result()};
    const std::optional<ByteScale> target = byte_scale(root, ops::quantize);
    const Value bytes = target ? Requantizer(rewriter, *target).quantized(root[0]) : Value();
    return bytes ? Values{bytes} : Values();
  });
}

}  // namespace alnico::cpu
