#include "ops/scan.h"

#include <cmath>

#include "ops/arrange.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/indexing.h"
#include "ops/manipulation.h"
#include "ops/options.h"
#include "ops/reduction.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

constexpr EnumValue kScanModes[] = {
    {"sum", Reduce::sum}, {"prod", Reduce::prod}, {"amin", Reduce::min}, {"amax", Reduce::max}};

Value scanned(const Value& x, int axis, Reduce reduce) {
  return scan({x}, {{"axis", axis}, {"reduce", reduce}});
}

Value flipped(const Value& x, int axis) { return flip({x}, {{"axes", axis}}); }

Value after_initial(const Value& x, int axis, const Value& initial, const Dim& count = 1) {
  Dims before(x.rank());
  before[axis] = count;
  return pad({x, initial}, {{"before", before}, {"after", Dims(x.rank())}});
}

// x, moved up along an axis, with `initial` in the places that this frees.
Value shifted(const Value& x, int axis, const Value& initial, const Dim& count = 1) {
  const Value longer = after_initial(x, axis, initial, count);
  return with_shape(between(longer, axis, {}, x.size(axis)), x.shape());
}

Value identity_of(Reduce reduce, DType type) {
  if (!compares(reduce) || type == DType::bool_)
    return reduce == Reduce::prod || reduce == Reduce::min;
  return reduce == Reduce::min ? HUGE_VAL : -HUGE_VAL;
}

template <Reduce reduce>
OpRecord running_total(std::string_view name) {
  const auto decompose = [](const Call& call) -> Values {
    const bool widens = !compares(reduce) || !call.attr("dtype").is_none();
    const Value x = widens ? widen({call[0]}, {{"dtype", call.attr("dtype")}}) : call[0];
    const Attr& given = call.attr("axis");
    if (given.is_none() && x.rank() != 1) {
      fail(ErrorKind::value, "expected an 'axis' for shape ", x.shape());
    }
    const int axis = given.is_none() ? 0 : normalize_axis(given.integer(), x.rank());
    const bool reverses = call.attr("reverse").flag(), excludes = call.attr("exclusive").flag();
    Value totals = scanned(reverses ? flipped(x, axis) : x, axis, reduce);
    if (call.attr("include_initial").flag()) {
      if (excludes) fail(ErrorKind::value, "expected either 'exclusive' or 'include_initial'");
      totals = after_initial(totals, axis, identity_of(reduce, x.dtype()));
    }
    if (excludes) totals = shifted(totals, axis, identity_of(reduce, x.dtype()));
    return {reverses ? flipped(totals, axis) : totals};
  };
  return {.name = name,
          .inputs = {1},
          .attributes = {{"axis", integer, Attr()},
                         {"dtype", dtype, Attr()},
                         {"include_initial", flag, false},
                         {"exclusive", flag, false},
                         {"reverse", flag, false}},
          .decompose = decompose,
          .is_public = true};
}

// The latest position at which x held each of its running extremes.
Value record_positions(const Value& x, const Value& extremes, int axis) {
  const Value is_record = bitwise_or({equal({x, extremes}), isnan({x})});
  return scanned(where({is_record, positions_along(x, axis), 0}), axis, Reduce::max);
}

template <bool largest>
OpRecord running_extreme(std::string_view name) {
  const auto decompose = [](const Call& call) -> Values {
    const Value& x = call[0];
    const int axis = normalize_axis(call.attr("axis").integer(), x.rank());
    const Value values = scanned(x, axis, largest ? Reduce::max : Reduce::min);
    return {values, record_positions(x, values, axis)};
  };
  return {.name = name,
          .inputs = {1},
          .attributes = {{"axis", integer}},
          .decompose = decompose,
          .is_public = true};
}

Values scan_gradient(const Backward& call) {
  const Value &x = call[0], &g = call.cotangent();
  const int axis = call.attr("axis").integer();
  const auto reduce = call.attr("reduce").as<Reduce>();
  if (reduce == Reduce::sum) return {flipped(scanned(flipped(g, axis), axis, Reduce::sum), axis)};
  if (reduce != Reduce::prod) {
    return {scatter({zeros_like(x), record_positions(x, call.result(), axis), g},
                    {{"axis", axis}, {"reduce", Reduce::sum}})};
  }
  // Nothing is divided, so zeros are no special case.
  const Value factors = shifted(flipped(conjugate(x), axis), axis, 0);
  const Value later = linear_recurrence({factors, flipped(g, axis)}, {{"axis", axis}});
  return {conjugate(shifted(call.result(), axis, 1)) * flipped(later, axis)};
}

// Each round doubles the number of terms that an element has taken in.
Values decompose_linear_recurrence(const Call& call) {
  const int axis = call.attr("axis").integer();
  Value factors = call[0], y = copy({call[1]});
  for (int64_t span = 1; span < y.size(axis).value(); span *= 2) {
    y = y + where({less({positions_along(y, axis), span}), 0, factors}) * shifted(y, axis, 0, span);
    factors = factors * shifted(factors, axis, 1, span);
  }
  return {y};
}

}  // namespace

const Op scan({
    .name = "scan",
    .inputs = {1},
    .attributes = {{"axis", integer}, enum_attribute("reduce", kScanModes)},
    .infer = [](Call& call) -> Types {
      call.axis(call[0].rank());
      const Kinds kinds = compares(call.attr("reduce").as<Reduce>()) ? kOrdered : kNumeric;
      return {{call.promote(kinds), call[0].shape()}};
    },
    .gradient = scan_gradient,
    .is_public = true,
});

const Op linear_recurrence({
    .name = "linear_recurrence",
    .inputs = {2},
    .attributes = {{"axis", integer}},
    .infer = [](Call& call) -> Types {
      call.axis(call[1].rank());
      require_shape("factors", call[0], call[1].shape());
      return {{call.promote(kNumeric), call[1].shape()}};
    },
    .decompose = decompose_linear_recurrence,
    .is_public = true,
});

const Op cumulative_sum = running_total<Reduce::sum>("cumulative_sum");
const Op cumulative_prod = running_total<Reduce::prod>("cumulative_prod");
const Op cumulative_min = running_total<Reduce::min>("cumulative_min");
const Op cumulative_max = running_total<Reduce::max>("cumulative_max");
const Op cummin = running_extreme<false>("cummin");
const Op cummax = running_extreme<true>("cummax");

}  // namespace alnico::ops
