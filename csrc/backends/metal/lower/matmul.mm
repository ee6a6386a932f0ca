// Matrix products, attention and the Fourier transform.
#include "backends/metal/lower/products.h"
#include "ops/attention.h"
#include "ops/fourier.h"
#include "ops/linalg.h"
#include "ops/quantization.h"

namespace alnico::metal {
namespace {

constexpr int64_t kLongestSide = 32766;

bool has_long_side(const Value& x) {
  const Shape shape = to_shape(x.shape());
  return std::any_of(shape.end() - std::min(x.rank(), 2), shape.end(),
                     [](int64_t size) { return size > kLongestSide; });
}

// Matrices with the given batch axes, as (outer, last of those axes, rows, columns). Where all
// share one matrix, those two sizes stay 1 if `may_share`.
Term batched(const Term& x, Shape batch, bool may_share) {
  const Shape matrix = x.shape.slice(x.rank() - 2, x.rank());
  if (batch.empty() || (may_share && x.size() == element_count(matrix))) batch = {1};
  const Shape merged = {element_count(batch) / batch.back(), batch.back(), matrix[0], matrix[1]};
  batch.append(matrix);
  return reshape(broadcast(x, batch), merged);
}

// Of rank 4.
Term multiply(const Term& a, const Term& b) {
  const Shape shape = {std::max(a.shape[0], b.shape[0]), std::max(a.shape[1], b.shape[1]),
                       a.shape[2], b.shape[3]};
  return a.with([a.graph matrixMultiplicationWithPrimaryTensor:a.tensor
                                               secondaryTensor:b.tensor
                                                          name:nil],
                shape);
}

Terms lower_matmul(const Site& site) {
  Term a = factor(site, 0), b = factor(site, 1);
  if (a.rank() == 1) a = reshape(a, {1, a.size()});
  if (b.rank() == 1) b = reshape(b, {b.size(), 1});
  const Shape batch = site.shape().slice(0, std::max(a.rank(), b.rank()) - 2);
  return {cast(multiply(batched(a, batch, true), batched(b, batch, true)), site[0].dtype)};
}

std::string_view refuse_matmul(const Call& call, const Types&) {
  return std::ranges::any_of(call.inputs, has_long_side)
             ? "MPSGraph has multiplied matrices with a side of 32,767 wrongly"
             : "";
}

// Its mask is only ever added, which differs from hiding a score that is not finite.
bool accepts_attention(const Call& call) {
  const bool mask_adds_rows = call.inputs.size() > 3 && call[3].rank() > 1 &&
                              call[3].size(-2).value() > call[0].size(-2).value();
  return call.inputs.back().dtype() != DType::bool_ && !call.attr("causal").flag() &&
         call.attr("zero_rows").as<ZeroRows>() != ZeroRows::nan &&
         call[0].size(-1) == call[2].size(-1) && !mask_adds_rows &&
         std::ranges::none_of(call.inputs, has_long_side);
}

Term attend(const Site& site, const Shape& batch, const Term& mask) {
  const auto operand = [&](int i) { return batched(factor(site, i), batch, false); };
  const Term query = operand(0), key = operand(1), value = operand(2);
  const double scale = site.attr("scale").real();
  MPSGraph* graph = query.graph;
#if ALNICO_HAS_SDK(15)
  if (@available(macOS 15.0, *)) {
    if (!site.lowering.is_for_package() &&
        [graph respondsToSelector:@selector(scaledDotProductAttentionWithQueryTensor:keyTensor:
                                            valueTensor:maskTensor:scale:name:)])
      return query.with([graph scaledDotProductAttentionWithQueryTensor:query.tensor
                                                              keyTensor:key.tensor
                                                            valueTensor:value.tensor
                                                             maskTensor:mask.tensor
                                                                  scale:scale
                                                                   name:nil]);
  }
#endif
  Term scores = multiply(query, transpose(key, {0, 1, 3, 2})) * scale;
  if (mask.tensor) scores = scores + mask;
  return multiply(scores.with([graph softMaxWithTensor:scores.tensor axis:3 name:nil]), value);
}

Terms lower_attention(const Site& site) {
  const Shape batch = site.shape().slice(0, site.shape().size() - 2);
  if (site.inputs.size() == 3) return {cast(attend(site, batch, {}), site[0].dtype)};
  Term mask = factor(site, 3);
  if (mask.rank() < 2) mask = reshape(mask, {1, mask.size()});
  mask = batched(mask, batch, true);
  // What MPSGraph makes of a row that is hidden whole is not documented.
  const Term is_hidden = equal(reduce(Reduce::max, mask, 3), -HUGE_VAL);
  const double instead = site.attr("zero_rows").as<ZeroRows>() == ZeroRows::masked ? 0 : NAN;
  return {cast(where(is_hidden, instead, attend(site, batch, where(is_hidden, 0, mask))),
               site[0].dtype)};
}

Terms lower_dft(const Site& site) {
  const Term x = around(site[0], site.axis());
  MPSGraphFFTDescriptor* descriptor = [MPSGraphFFTDescriptor descriptor];
  descriptor.inverse = site.attr("inverse").flag();
  descriptor.scalingMode = MPSGraphFFTScalingModeNone;
  return {x.with([x.graph fastFourierTransformWithTensor:x.tensor
                                                    axes:to_numbers({1})
                                              descriptor:descriptor
                                                    name:nil])};
}

const Registration registration = {
    {ops::matmul,
     {.lower = lower_matmul, .kinds = kInexact, .takes_halves = true, .refusal = refuse_matmul}},
    {ops::integer_matmul, {.kinds = Kinds()}},  // The CPU's kernel beats the decomposition.
    {ops::attention,
     {.lower = lower_attention, .takes_halves = true, .accepts = accepts_attention}},
    {ops::dft, {.lower = lower_dft}},
};

}  // namespace
}  // namespace alnico::metal
