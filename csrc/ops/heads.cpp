#include "ops/heads.h"

#include "ops/arrange.h"
#include "ops/attention.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

// The heads of a group become a batch axis along which the keys broadcast, so none is copied.
Values decompose_grouped_attention(const Call& call) {
  for (int i = 0; i < 3; ++i) require_rank("a query, key and value", call[i], 3);
  const Dim &heads = call[0].size(-3), &groups = call[1].size(-3);
  if (groups == 0 || surely_differ(heads % groups, 0) || surely_differ(groups, call[2].size(-3))) {
    fail(ErrorKind::value, "cannot share ", groups, " heads of keys and ", call[2].size(-3),
         " of values among ", heads, " heads of queries");
  }
  const auto with_heads = [](const Value& x, int count, const Dims& sizes) {
    const Dims batch = joined(x.shape().slice(0, x.rank() - 2 - count), sizes);
    return with_shape(x, joined(batch, {x.size(-2), x.size(-1)}));
  };
  const Dims grouped = {groups, floor_div(heads, groups)};
  Values operands = {with_heads(call[0], 1, grouped), with_axes(call[1], {-3}),
                     with_axes(call[2], {-3})};
  if (call.inputs.size() > 3) {
    Value mask = call[3];
    if (mask.rank() >= 3) {
      Dims shape = mask.shape();
      shape[shape.size() - 3] = heads;
      mask = with_heads(spread_to(mask, shape), 1, grouped);
    }
    operands.push_back(mask);
  }
  return {with_heads(attention(operands, call.attrs), 2, {heads})};
}

}  // namespace

const Op grouped_attention({
    .name = "grouped_attention",
    .inputs = {3, 4},
    .attributes = {{"scale", real, Attr()}, {"causal", flag, false}},
    .decompose = decompose_grouped_attention,
    .is_public = true,
});

}  // namespace alnico::ops
