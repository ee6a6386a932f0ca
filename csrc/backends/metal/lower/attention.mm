// Attention, with every operand as (outer, heads, rows, columns).
#include "ops/attention.h"

#include "backends/metal/lower/matmul.h"

namespace alnico::metal {
namespace {

constexpr int kKeyAxis = 3;  // Of scores and masks.

class Attention {
 public:
  explicit Attention(const Site& site) : site_(site) {
    const Shape batch = site.shape().slice(0, site.shape().size() - 2);
    query_ = batched(site[0], batch, false);
    key_ = batched(site[1], batch, false);
    value_ = batched(site[2], batch, false);
    if (site.inputs.size() > 3) {
      const Term& mask = site[3];
      (mask.is(kBool) ? selection_ : bias_) =
          batched(mask.rank() < 2 ? reshape(mask, {1, mask.size()}) : mask, batch, true);
    }
  }

  Term lower() const { return can_fuse() ? fused() : cast(unfused(), query_.dtype); }

 private:
  int64_t rows() const { return site_.shape()[site_.shape().size() - 2]; }
  double scale() const { return site_.attr("scale").real(); }
  bool is_causal() const { return site_.attr("causal").flag(); }
  bool zeroes_nan() const { return site_.attr("zero_rows").as<ZeroRows>() == ZeroRows::nan; }
  // What a row gives if all of its keys are hidden. MPSGraph does not document its own answer.
  double hidden_result() const {
    return site_.attr("zero_rows").as<ZeroRows>() == ZeroRows::none ? NAN : 0;
  }

  Term causal_mask() const {
    const int64_t keys = key_.shape[2];
    return reshape(iota(key_.graph, keys), {1, 1, 1, keys}) <=
           reshape(iota(key_.graph, rows()), {1, 1, rows(), 1});
  }

  static Term is_hidden(const Term& scores) {
    return equal(reduce(Reduce::max, scores, kKeyAxis), -HUGE_VAL);
  }

  // In float32, MPSGraph's own operation has given NaN with a mask, and has leaked memory.
  bool can_fuse() const {
    const bool only_hides = !selection_.tensor || site_.attr("fill").real() == -HUGE_VAL;
    const SEL fused = @selector(
        scaledDotProductAttentionWithQueryTensor:keyTensor:valueTensor:maskTensor:scale:name:);
    return ALNICO_HAS_SDK(15) && is_half(query_.dtype) && only_hides && !zeroes_nan() &&
           key_.shape == value_.shape && query_.shape[2] == rows() &&
           !site_.lowering.is_for_package() && [query_.graph respondsToSelector:fused];
  }

  Term native([[maybe_unused]] const Term& key, [[maybe_unused]] const Term& bias) const {
#if ALNICO_HAS_SDK(15)
    if (@available(macOS 15.0, *)) {
      return query_.with([query_.graph scaledDotProductAttentionWithQueryTensor:query_.tensor
                                                                      keyTensor:key.tensor
                                                                    valueTensor:value_.tensor
                                                                     maskTensor:bias.tensor
                                                                          scale:scale()
                                                                           name:nil]);
    }
#endif
    fail(ErrorKind::runtime, "MPSGraph's attention needs macOS 15");
  }

  Term native_with_bias(const Term& key, const Term& bias) const {
    const Term hidden = is_hidden(bias);
    const Shape whole = {bias.shape[0], bias.shape[1], rows(), key.shape[2]};
    return where(hidden, hidden_result(), native(key, broadcast(where(hidden, 0, bias), whole)));
  }

  Term fused() const {
    Term visible = selection_;
    if (is_causal()) visible = visible.tensor ? visible & causal_mask() : causal_mask();
    if (!visible.tensor) return bias_.tensor ? native_with_bias(key_, bias_) : native(key_, {});

    // MPSGraph can only add a mask, which does not hide a score that is NaN or infinite. So such
    // keys become zeros, and then spoil only the rows that see them.
    const Term is_finite = equal(key_ - key_, 0);
    const Term bias =
        where(visible, bias_.tensor ? bias_ : scalar(key_.graph, key_.dtype, 0), -HUGE_VAL);
    const Term result = native_with_bias(where(is_finite, key_, 0), bias);
    return where(sees_any(visible, reduce(Reduce::max, ~is_finite, 3)), NAN, result);
  }

  // A product counts them, where an elementwise test would be as large as the scores.
  Term sees_any(const Term& visible, const Term& keys) const {
    const Shape lines = {visible.shape[0], visible.shape[1], visible.shape[2], keys.shape[2]};
    return multiply(site_, cast(broadcast(visible, lines), DType::float32),
                    cast(keys, DType::float32)) > 0;
  }

  Term unfused() const {
    const auto wide = [](const Term& x) { return cast(x, DType::float32); };
    // MPSGraph would recognise the plain formula, and run its own operation. Softmax ignores a
    // shift, and MPSGraph would remove a shift by 0.
    constexpr double kDisguise = 1e-20;
    const Term products = multiply(site_, wide(query_), transpose(wide(key_), {0, 1, 3, 2}));
    Term scores = (products + kDisguise) * scale();
    if (selection_.tensor) scores = where(selection_, scores, site_.attr("fill").real());
    if (bias_.tensor) scores = scores + wide(bias_);
    if (is_causal()) scores = where(causal_mask(), scores, -HUGE_VAL);

    Term weights = scores.with([scores.graph softMaxWithTensor:scores.tensor
                                                          axis:kKeyAxis
                                                          name:nil]);
    if (zeroes_nan()) weights = where(is_nan(weights), 0, weights);
    const Term result = multiply(site_, weights, wide(value_));
    return site_.inputs.size() > 3 ? where(is_hidden(scores), hidden_result(), result) : result;
  }

  const Site& site_;
  Term query_, key_, value_;
  Term selection_, bias_;  // The mask, if it is bool or else. At most one has a tensor.
};

std::string_view refuse_attention(const Call& call, const Types& results) {
  Type scores = {DType::float32, results[0].shape};
  scores.shape.back() = call[1].size(-2);
  if (const std::string_view reason = refusal(scores); !reason.empty()) return reason;
  const int64_t rows = scores.shape[scores.rank() - 2].value(), keys = call[1].size(-2).value();
  const std::string_view reason = refuse_sizes(rows, call[0].size(-1).value(), keys);
  return reason.empty() ? refuse_sizes(rows, keys, call[2].size(-1).value()) : reason;
}

const Registration attention_operations = {
    {ops::attention,
     {.lower = [](const Site& site) -> Terms { return {Attention(site).lower()}; },
      .takes_halves = true,
      .refusal = refuse_attention}},
};

}  // namespace
}  // namespace alnico::metal
