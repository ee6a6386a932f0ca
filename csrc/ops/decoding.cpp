#include "ops/decoding.h"

#include <cmath>

#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/heads.h"
#include "ops/indexing.h"
#include "ops/manipulation.h"
#include "ops/options.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

Types infer_cached_attention(Call& call) {
  const Value &query = call[0], &key = call[1], &value = call[2];
  require_rank("a query", query, 3);
  for (int i = 0; i < 3; ++i) {
    require_rank("a key and a value", call[i], query.rank(), query.rank());
    require_kind("a query, key and value", call[i].dtype(), kFloat);
  }
  const Dims batch = query.shape().slice(0, query.rank() - 3);
  const Dim &heads = query.size(-3), &groups = key.size(-3), &depth = query.size(-1);
  const Dims cache = joined(batch, {groups, key.size(-2)});
  require_shape("a key", key, joined(cache, {depth}));
  require_shape("a value", value, joined(cache, {value.size(-1)}));
  if (groups == 0 || surely_differ(heads % groups, 0))
    fail(ErrorKind::value, "cannot share ", groups, " heads of keys among ", heads,
         " heads of queries");
  if (const Attr& window = call.attr("window"); !window.is_none() && surely_less(window.dim(), 1))
    fail(ErrorKind::value, "expected a 'window' of at least 1, got ", window.dim());
  if (call.attr("scale").is_none() && depth.known())
    call.attrs.set("scale", 1 / std::sqrt(std::max<double>(depth.value(), 1)));

  const Type result = {query.dtype(), joined(batch, {heads, query.size(-2), value.size(-1)})};
  const DType of_cache = promote(key.dtype(), value.dtype());
  call.inputs = {query, cast(key, of_cache), cast(value, of_cache),
                 spread_to(as_indices(call[3]), batch)};
  return {result};
}

Values decompose_cached_attention(const Call& call) {
  const Value &query = call[0], start = with_axes(call[3], {-3, -2, -1});
  const Value keys = counting(call[1].size(-2));
  const Value behind = start + with_axes(counting(query.size(-2)), {1}) - keys;
  Value sees = less_equal({0, behind});
  if (const Attr& window = call.attr("window"); !window.is_none())
    sees = bitwise_and({sees, less({behind, window.dim()})});
  // A weight of 0 would not hide a NaN.
  const Value is_written = less({with_axes(keys, {1}), start + query.size(-2)});
  const auto written = [&](const Value& cache) {
    return where({is_written, cast(cache, query.dtype()), 0});
  };
  return {grouped_attention({query, written(call[1]), written(call[2]), sees},
                            {{"scale", call.attr("scale")}})};
}

Types infer_rotary_embedding(Call& call) {
  for (const Value& operand : call.inputs) require_rank("an input and its tables", operand, 1);
  const DType type = call.promote(kFloat);
  const Dim& features = call[0].size(-1);
  if (call.attr("size").is_none()) call.attrs.set("size", features);
  const Dim size = call.attr("size").dim();
  if (surely_differ(size % 2, 0) || surely_less(size, 0) || surely_less(features, size))
    fail(ErrorKind::value, "expected an even number of at most ", features,
         " features to rotate, got ", size);
  const Dim entries = call[1].size(-1);
  if ((surely_differ(entries, size) && surely_differ(entries * 2, size)) ||
      surely_differ(call[2].size(-1), entries))
    fail(ErrorKind::value, "expected tables with ", floor_div(size, 2), " or ", size,
         " entries, got shapes ", call[1].shape(), " and ", call[2].shape());
  const Dims tables = joined(call[0].shape().slice(0, call[0].rank() - 1), {entries});
  for (int i : {1, 2}) call.inputs[i] = spread_to(call[i], tables);
  return {{type, call[0].shape()}};
}

Values decompose_rotary_embedding(const Call& call) {
  const Value& x = call[0];
  const Dim size = call.attr("size").dim(), pairs = floor_div(size, 2);
  const bool interleaved = call.attr("interleaved").flag();
  const auto member = [&](const Value& whole, int which) {
    if (interleaved)
      return slice({whole}, {{"axis", -1}, {"start", which}, {"stop", size}, {"step", 2}});
    return between(whole, -1, pairs * which, pairs * (which + 1));
  };
  const auto table = [&](int operand, int which) {
    return call[operand].size(-1) == size ? member(call[operand], which) : call[operand];
  };
  const Value a = member(x, 0), b = member(x, 1);
  const Values rotated = {a * table(1, 0) - b * table(2, 0), b * table(1, 1) + a * table(2, 1)};
  const Value y = with_shape(stack(rotated, {{"axis", interleaved ? -1 : -2}}),
                             joined(x.shape().slice(0, x.rank() - 1), {size}));
  return {size == x.size(-1) ? y : concat({y, between(x, -1, size, {})}, {{"axis", -1}})};
}

}  // namespace

const Op cached_attention({
    .name = "cached_attention",
    .inputs = {4},
    .attributes = {{"scale", real, Attr()}, {"window", integer, Attr()}},
    .infer = infer_cached_attention,
    .decompose = decompose_cached_attention,
    .is_public = true,
});

const Op rotary_embedding({
    .name = "rotary_embedding",
    .inputs = {3},
    .attributes = {{"interleaved", flag, false}, {"size", integer, Attr()}},
    .infer = infer_rotary_embedding,
    .decompose = decompose_rotary_embedding,
    .is_public = true,
});

}  // namespace alnico::ops
