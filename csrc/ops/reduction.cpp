#include "ops/reduction.h"

#include <cmath>

#include "ops/arrange.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/scan.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

template <Kinds kinds, bool has_identity>
Types infer_reduction(Call& call) {
  Type result{call.promote(kinds), {}};
  const Dims& shape = call[0].shape();
  Shape axes = call.axes(shape.size());
  std::ranges::sort(axes);
  call.attrs.set("axes", axes);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!axes.contains(axis)) {
      result.shape.push_back(shape[axis]);
    } else if (!has_identity && shape[axis] == 0) {
      fail(ErrorKind::value, "cannot reduce the empty axis ", axis, " of shape ", shape);
    } else if (call.attr("keepdims").flag()) {
      result.shape.push_back(1);
    }
  }
  return {result};
}

// With "allow_empty", an empty axis gets one element, which loses to every other. This runs again
// once the sizes are known, so no back end ever meets such an axis.
template <bool is_max>
Types infer_extreme(Call& call) {
  if (!call.attr("allow_empty").is_none() && call.attr("allow_empty").flag()) {
    const Dims none(call[0].rank());
    Dims growth = none;
    for (int64_t axis : call.axes(none.size())) growth[axis] = call[0].size(axis) == 0;
    if (growth != none) {
      const DType type = call.promote(kOrdered);
      const Value limit =
          type == DType::bool_ ? Value(!is_max) : cast(is_max ? -HUGE_VAL : HUGE_VAL, type);
      call.inputs[0] = pad({call[0], limit}, {{"before", none}, {"after", growth}});
    }
  }
  return infer_reduction<kOrdered, false>(call);
}

OpRecord reduction(std::string_view name, Types (*infer)(Call&), Values (*decompose)(const Call&),
                   Values (*gradient)(const Backward&) = nullptr) {
  return {.name = name,
          .inputs = {1},
          .attributes = {{"axes", integers, Attr()}, {"keepdims", flag, false}},
          .infer = infer,
          .decompose = decompose,
          .gradient = gradient,
          .fuses = true,
          .is_public = true};
}

Dim reduced_count(const Call& call) {
  return product(select(call[0].shape(), call.attr("axes").integers()));
}

// A result, or its cotangent, with the reduced axes kept.
Value unreduced(const Value& result, const Call& call) {
  return call.attr("keepdims").flag() ? result
                                      : expand_dims({result}, {{"axes", call.attr("axes")}});
}

Values differentiate_sum(const Backward& b) {
  return {spread_to(unreduced(b.cotangent(), b), b[0].shape())};
}

// Ties share equally.
Values differentiate_max_or_min(const Backward& b) {
  const Value hits =
      cast(bitwise_or({equal({b[0], unreduced(b.result(), b)}), isnan({b[0]})}), b[0].dtype());
  return {hits * (unreduced(b.cotangent(), b) / reduce_keeping(sum, hits, b.attr("axes")))};
}

OpRecord extreme(std::string_view name, Types (*infer)(Call&)) {
  OpRecord record = reduction(name, infer, nullptr, differentiate_max_or_min);
  record.attributes.push_back({"allow_empty", flag, Attr()});
  return record;
}

// The product of the other factors is that of those before times that of those after. Nothing is
// divided, so zeros, infinities and a product that underflows are no special cases.
Values differentiate_prod(const Backward& b) {
  const Value& x = b[0];
  const Shape reduced = b.attr("axes").integers();
  Shape order;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!reduced.contains(axis)) order.push_back(axis);
  }
  const Dims rows = joined(select(x.shape(), order), {reduced_count(b)});
  order.append(reduced);
  const Value factors = with_shape(in_order(x, order), rows);
  const auto running = [&](bool reverse) {
    return cumulative_prod({factors}, {{"axis", -1}, {"exclusive", true}, {"reverse", reverse}});
  };
  const Value others = with_shape(running(false) * running(true), select(x.shape(), order));
  return {unreduced(b.cotangent(), b) * conjugate(in_order(others, inverse_order(order)))};
}

OpRecord dispersion(std::string_view name, Values (*decompose)(const Call&)) {
  OpRecord record = reduction(name, infer_reduction<kFloat, true>, decompose);
  record.attributes.push_back({"correction", real, 0.0});
  return record;
}

// Centring first keeps the sum from cancelling when the mean is large.
Values decompose_variance(const Call& call) {
  const Value centered = call[0] - reduce_keeping(mean, call[0], call.attr("axes"));
  const Value total = sum({centered * centered},
                          {{"axes", call.attr("axes")}, {"keepdims", call.attr("keepdims")}});
  const double freedom = reduced_count(call).value() - call.attr("correction").real();
  return {total / (freedom > 0 ? freedom : NAN)};
}

// Equal elements have a gradient of zero, where the root's own is infinite.
Values decompose_deviation(const Call& call) {
  const Value square = variance({call[0]}, call.attrs), is_zero = equal({square, 0});
  return {where({is_zero, 0, sqrt({where({is_zero, 1, square})})})};
}

Values decompose_wide_sum(const Call& call) {
  const Attrs over = {{"axes", call.attr("axes")}, {"keepdims", call.attr("keepdims")}};
  if (call[0].dtype() == DType::bool_ && call.attr("dtype").is_none())
    return {count_nonzero({call[0]}, over)};
  return {sum({widen({call[0]}, {{"dtype", call.attr("dtype")}})}, over)};
}

Types infer_truth(Call& call) {
  call.inputs[0] = cast(call[0], DType::bool_);
  return infer_reduction<kBool, true>(call);
}

template <const Op& extreme, bool if_empty>
Values decompose_truth(const Call& call) {
  if (reduced_count(call) != 0) return {extreme({call[0]}, call.attrs)};
  Call canonical = call;
  return {full({if_empty}, {{"shape", infer_truth(canonical)[0].shape}})};
}

Types infer_position(Call& call) {
  const Attr& axis = call.attr("axis");
  if (!axis.is_none()) call.axis(call[0].rank());
  Call extreme{
      &max,
      call.inputs,
      {{"axes", axis.is_none() ? axis : Dims{axis.dim()}}, {"keepdims", call.attr("keepdims")}}};
  const Dims shape = infer_reduction<kOrdered, false>(extreme)[0].shape;
  call.inputs = extreme.inputs;
  return {{DType::int64, shape}};
}

template <const Op& extreme>
OpRecord position(std::string_view name) {
  const auto decompose = [](const Call& call) -> Values {
    const bool flattens = call.attr("axis").is_none();
    const Value x = flattens ? flatten(call[0]) : call[0];
    const int axis = flattens ? 0 : call.attr("axis").integer();
    Value hits = equal({x, reduce_keeping(extreme, x, axis)});
    if (is_kind(x.dtype(), kFloat)) hits = bitwise_or({hits, isnan({x})});
    const Value first =
        min({where({hits, positions_along(x, axis), x.size(axis)})}, {{"axes", axis}});
    Call canonical = call;
    return {with_shape(first, infer_position(canonical)[0].shape)};
  };
  return {.name = name,
          .inputs = {1},
          .attributes = {{"axis", integer, Attr()}, {"keepdims", flag, false}},
          .infer = infer_position,
          .decompose = decompose,
          .fuses = true,
          .is_public = true};
}

}  // namespace

const Op sum = reduction("sum", infer_reduction<kNumeric, true>, nullptr, differentiate_sum);
const Op prod = reduction("prod", infer_reduction<kNumeric, true>, nullptr, differentiate_prod);
const Op max = extreme("max", infer_extreme<true>);
const Op min = extreme("min", infer_extreme<false>);

const Op mean = reduction(
    "mean", infer_reduction<kInexact, true>,
    [](const Call& call) -> Values { return {sum({call[0]}, call.attrs) / reduced_count(call)}; },
    [](const Backward& b) -> Values {
      return {spread_to(unreduced(b.cotangent(), b) / reduced_count(b), b[0].shape())};
    });

const Op variance = dispersion("var", decompose_variance);
const Op standard_deviation = dispersion("std", decompose_deviation);

const Op any = reduction("any", infer_truth, decompose_truth<max, false>);
const Op all = reduction("all", infer_truth, decompose_truth<min, true>);
const Op count_nonzero = reduction("count_nonzero", nullptr, [](const Call& call) -> Values {
  // Narrower terms are summed sooner.
  const DType type = surely_less(product(call[0].shape()), INT32_MAX) ? DType::int32 : DType::int64;
  return {cast(sum({cast(cast(call[0], DType::bool_), type)}, call.attrs), DType::int64)};
});
const Op wide_sum = [] {
  OpRecord record = reduction("wide_sum", nullptr, decompose_wide_sum);
  record.attributes.push_back({"dtype", dtype, Attr()});
  return record;
}();
const Op nansum = reduction("nansum", nullptr, [](const Call& call) -> Values {
  return {wide_sum({where({isnan({call[0]}), false, call[0]})}, call.attrs)};
});
const Op argmax = position<max>("argmax");
const Op argmin = position<min>("argmin");

const Op widen({
    .name = "widen",
    .inputs = {1},
    .attributes = {{"dtype", dtype, Attr()}},
    .decompose = [](const Call& call) -> Values {
      const Value& x = call[0];
      if (!call.attr("dtype").is_none()) return {cast(x, call.attr("dtype").dtype())};
      if (is_kind(x.dtype(), kInexact)) return {x};
      return {cast(x, is_kind(x.dtype(), kUnsigned) ? DType::uint64 : DType::int64)};
    },
    .is_public = true,
});

}  // namespace alnico::ops
