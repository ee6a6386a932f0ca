#include "ops/attention.h"

#include <cmath>

#include "ir/builder.h"
#include "ops/activation.h"
#include "ops/arrange.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/linalg.h"
#include "ops/reduction.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

constexpr EnumValue kZeroRows[] = {
    {"masked", ZeroRows::masked}, {"nan", ZeroRows::nan}, {"none", ZeroRows::none}};

std::vector<AttrSpec> attention_attributes() {
  return {{"scale", real, Attr()},
          {"causal", flag, false},
          {"fill", real, -HUGE_VAL},
          enum_attribute("zero_rows", kZeroRows, ZeroRows::masked),
          {"round_activations", flag, false}};
}

Types infer_attention(Call& call) {
  const bool has_mask = call.inputs.size() > 3;
  Value selection;  // A bool mask takes no part in promotion.
  if (has_mask && call[3].dtype() == DType::bool_) {
    selection = call[3];
    call.inputs.pop_back();
  }
  const DType dtype = call.promote(kFloat);
  if (selection) call.inputs.push_back(selection);

  for (int i = 0; i < 3; ++i) require_rank("a query, key and value", call[i], 2);
  const Dim& depth = call[0].size(-1);
  if (call.attr("scale").is_none() && depth.known()) {
    call.attrs.set("scale", 1 / std::sqrt(std::max<double>(depth.value(), 1)));
  }

  if (surely_differ(depth, call[1].size(-1)) || surely_differ(call[1].size(-2), call[2].size(-2))) {
    fail(ErrorKind::value, "expected shapes (..., L, E), (..., S, E) and (..., S, V), got ",
         call[0].shape(), ", ", call[1].shape(), " and ", call[2].shape());
  }
  Dims keys = call[1].shape();
  std::swap(keys[keys.size() - 2], keys.back());
  Dims scores = matmul_shape(call[0].shape(), keys);
  if (has_mask) scores = broadcast_shapes(scores, call[3].shape());
  return {{dtype, matmul_shape(scores, call[2].shape())}};
}

// A call for some of the queries, of which the first is row `first_row` of all.
struct Block : Call {
  int64_t first_row = 0;
};

// No kernel takes float64, so its scores are stored. Blocks of queries keep that memory linear in
// the length.
std::vector<Block> query_blocks(const Call& call) {
  constexpr int64_t kMostScores = 1 << 21;
  const auto is_known = [](const Value& x) { return all_known(x.shape()); };
  if (call[0].dtype() != DType::float64 || !std::ranges::all_of(call.inputs, is_known))
    return {{call}};
  Dims batch;
  for (const Value& x : call.inputs)
    batch = broadcast_shapes(batch, x.shape().slice(0, std::max(x.rank() - 2, 0)));
  const int64_t queries = call[0].size(-2).value();
  const int64_t per_query = std::max<int64_t>((product(batch) * call[1].size(-2)).value(), 1);
  const int64_t rows = std::max<int64_t>(kMostScores / per_query, 1);
  if (rows >= queries) return {{call}};

  std::vector<Block> blocks;
  for (int64_t first = 0; first < queries; first += rows) {
    Block& block = blocks.emplace_back(Block{call, first});
    for (int i = 0; i < call.inputs.size(); ++i) {
      const bool is_key_or_value = i == 1 || i == 2;
      if (!is_key_or_value && call[i].rank() >= 2 && call[i].size(-2) == queries)
        block.inputs[i] = between(call[i], -2, first, first + rows);
    }
  }
  return blocks;
}

Value join_rows(const Values& parts) {
  return parts.size() == 1 ? parts[0] : concat(parts, {{"axis", -2}});
}

Value weights_of(const Block& call, int most_masks = 1) {
  const Value &query = call[0], &key = call[1];
  Value scores = matmul({query, matrix_transpose({key})}) * call.attr("scale").real();
  for (int i = 3; i < std::min(call.inputs.size(), 3 + most_masks); ++i) {
    const Value& mask = call[i];
    scores = mask.dtype() == DType::bool_ ? where({mask, scores, call.attr("fill").real()})
                                          : scores + mask;
  }
  if (call.attr("causal").flag()) {
    Value rows = expand_dims({counting(scores.size(-2))}, {{"axes", 1}});
    if (call.first_row > 0) rows = rows + call.first_row;
    scores = where({less_equal({counting(scores.size(-1)), rows}), scores, -HUGE_VAL});
  }
  const auto rows = call.attr("zero_rows").as<ZeroRows>();
  if (rows == ZeroRows::none || scores.size(-1) == 0) return softmax({scores});
  // The softmax of a row that is all masked would be NaN, and so would its gradient. A bool mask
  // stops that gradient by itself.
  const Value is_masked = equal({reduce_keeping(max, scores, -1), -HUGE_VAL});
  const bool adds_mask = call.inputs.size() > 3 && call[3].dtype() != DType::bool_;
  const Value weights = softmax({adds_mask ? where({is_masked, 0, scores}) : scores});
  return where(
      {rows == ZeroRows::nan ? bitwise_or({is_masked, isnan({weights})}) : is_masked, 0, weights});
}

template <int most_masks>
Values decompose_attention(const Call& call) {
  Values parts;
  for (const Block& block : query_blocks(call))
    parts.push_back(matmul({weights_of(block, most_masks), call[2]}));
  return {join_rows(parts)};
}

Value score_cotangents(const Call& call, const Value& weights, const Value& g) {
  const Value slopes = matmul({g, matrix_transpose({call[2]})});
  const Value found = weights * (slopes - reduce_keeping(sum, weights * slopes, -1));
  return call.inputs.size() > 3 && call[3].dtype() == DType::bool_ ? where({call[3], found, 0})
                                                                   : found;
}

Types infer_attention_gradient(Call& call) {
  const Value g = call.inputs.back();
  call.inputs.pop_back();
  const Type result = infer_attention(call)[0];
  if (shapes_differ(g.shape(), result.shape))
    fail(ErrorKind::value, "expected a gradient of shape ", result.shape, ", got ", g.shape());
  call.inputs.push_back(cast(g, result.dtype));
  Types types(3, result);
  for (int i = 0; i < 3; ++i) {
    if (i > 0) types[i].shape[result.rank() - 2] = call[i].size(-2);
    types[i].shape.back() = call[i].size(-1);
  }
  return types;
}

Values decompose_attention_gradient(const Call& call) {
  Values by_queries;
  Value by_keys, by_values;
  const auto accumulate = [](Value& total, const Value& term) {
    total = total ? total + term : term;
  };
  for (Block& forward : query_blocks(call)) {
    const Value g = forward.inputs.back();
    forward.inputs.pop_back();
    const Value weights = weights_of(forward);
    const Value scores = score_cotangents(forward, weights, g) * call.attr("scale").real();
    Dims queries = scores.shape();
    queries.back() = call[0].size(-1);
    by_queries.push_back(matmul({scores, call[1]}));
    accumulate(by_keys, matmul({matrix_transpose({scores}), spread_to(forward[0], queries)}));
    accumulate(by_values, matmul({matrix_transpose({weights}), g}));
  }
  return {join_rows(by_queries), by_keys, by_values};
}

// operands..., cotangent. The cotangent of a mask that is added to the scores.
const Op attention_mask_gradient({
    .name = "attention_mask_gradient",
    .inputs = {5},
    .attributes = attention_attributes(),
    .infer = [](Call& call) -> Types {
      const DType dtype = infer_attention_gradient(call)[0].dtype;
      return {{dtype, call[3].shape()}};
    },
    .decompose = [](const Call& call) -> Values {
      const Value found = score_cotangents(call, weights_of({call}), call[4]);
      return {sum_to_shape(found, call[3].shape())};
    },
    .is_public = true,
});

Values differentiate_attention(const Backward& b) {
  Values operands = b.inputs;
  operands.push_back(b.cotangent());
  Values found = emit({&attention_gradient, operands, b.attrs});
  if (b.inputs.size() > 3 && b.wanted[3])
    found.push_back(attention_mask_gradient(operands, b.attrs));
  return found;
}

}  // namespace

const Op attention_gradient({
    .name = "attention_gradient",
    .inputs = {4, 5},
    .attributes = attention_attributes(),
    .infer = infer_attention_gradient,
    .decompose = decompose_attention_gradient,
    .is_public = true,
});

const Op biased_attention({
    .name = "biased_attention",
    .inputs = {5},
    .attributes = attention_attributes(),
    .infer =
        [](Call& call) {
          // Either mask may widen the batch axes.
          Call selected = call, biased = call;
          selected.inputs.erase(3);
          biased.inputs.pop_back();
          Types types = infer_attention(biased);
          types[0].shape = broadcast_shapes(types[0].shape, infer_attention(selected)[0].shape);
          return types;
        },
    .decompose = decompose_attention<2>,
});

const Op attention({
    .name = "attention",
    .inputs = {3, 4},
    .attributes = attention_attributes(),
    .infer = infer_attention,
    .decompose = decompose_attention<1>,
    .gradient = differentiate_attention,
    .is_public = true,
});

}  // namespace alnico::ops
