// Reductions that are shorthand for others. Each takes `axes` and `keepdims`, as those do.
#include <cmath>

#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/indexing.h"
#include "ops/manipulation.h"
#include "ops/options.h"
#include "ops/reduction.h"
#include "ops/shape.h"
#include "ops/sorting.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

// The operand as floats of at least 32 bits, and the type of the result.
std::pair<Value, DType> in_floats(const Value& x) {
  Call alone{&sum, {x}};
  const DType type = alone.promote(kFloat);
  return {cast(alone[0], promote(type, DType::float32)), type};
}

Values decompose_logsumexp(const Call& call) {
  const auto [x, type] = in_floats(call[0]);
  const Attr& axes = call.attr("axes");
  const Value largest = max({x}, {{"axes", axes}, {"keepdims", true}, {"allow_empty", true}});
  const Value peak = stop_gradient({where({isfinite({largest}), largest, 0})});
  const Value total = sum({exp({x - peak})}, call.attrs);
  return {cast(log({total}) + with_shape(peak, total.shape()), type)};
}

Values decompose_quantile(const Call& call) {
  const auto [x, type] = in_floats(call[0]);
  require_kind("fractions", call[1].dtype(), kReal);
  if (const double given = number(call[1]).value_or(0); !(given >= 0 && given <= 1))
    fail(ErrorKind::value, "expected a fraction from 0 to 1, got ", given);

  const Shape axes = normalize_axes(call.attr("axes"), x.rank());
  const Dim count = product(select(x.shape(), axes));
  if (count == 0) fail(ErrorKind::value, "cannot reduce an empty axis of shape ", x.shape());
  const Value front =
      moveaxis({x}, {{"source", axes}, {"destination", axis_range(0, axes.size())}});
  Dims rest = front.shape().slice(axes.size(), x.rank());
  const Value sorted = sort({with_shape(front, joined({count}, rest))}, {{"axis", 0}});

  const Value fraction = cast(call[1], DType::float64);
  const Value is_valid = bitwise_and({less_equal({0, fraction}), less_equal({fraction, 1})});
  const Value position = where({is_valid, fraction, 0}) * (count - 1);
  const Value below = take({sorted, cast(floor({position}), DType::int64)});
  const Value above = take({sorted, cast(ceil({position}), DType::int64)});
  const auto for_each_line = [&](const Value& of_fraction) {
    return with_shape(of_fraction, joined(fraction.shape(), Dims(rest.size(), 1)));
  };
  const Value share = for_each_line(cast(position - floor({position}), x.dtype()));
  const Value mixed = where({equal({below, above}), below, below * (1 - share) + above * share});

  // NaN sorts last.
  const Value is_undefined =
      bitwise_or({isnan({at_index(sorted, 0, -1)}), for_each_line(logical_not({is_valid}))});
  if (call.attr("keepdims").flag()) {
    rest = x.shape();
    for (int64_t axis : axes) rest[axis] = 1;
  }
  return {
      with_shape(cast(where({is_undefined, NAN, mixed}), type), joined(fraction.shape(), rest))};
}

}  // namespace

const Op logsumexp({
    .name = "logsumexp",
    .inputs = {1},
    .attributes = {{"axes", integers, Attr()}, {"keepdims", flag, false}},
    .decompose = decompose_logsumexp,
    .fuses = true,
    .is_public = true,
});

// x, fractions, whose axes lead in the result. It interpolates linearly.
const Op quantile({
    .name = "quantile",
    .inputs = {2},
    .attributes = {{"axes", integers, Attr()}, {"keepdims", flag, false}},
    .decompose = decompose_quantile,
    .is_public = true,
});

}  // namespace alnico::ops
