#include "ops/scan.h"

#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

template <bool multiplies>
OpRecord running_total(std::string_view name) {
  const auto decompose = [](const Call& call) -> Values {
    const Value x = widen({call[0]}, {{"dtype", call.attr("dtype")}});
    const Attr& given = call.attr("axis");
    if (given.is_none() && x.rank() != 1) {
      fail(ErrorKind::value, "expected an 'axis' for shape ", x.shape());
    }
    const int axis = given.is_none() ? 0 : normalize_axis(given.integer(), x.rank());
    const Value totals = scan({x}, {{"axis", axis}, {"reduce", multiplies ? "prod" : "sum"}});
    if (!call.attr("include_initial").flag()) return {totals};
    Dims before(x.rank());
    before[axis] = 1;
    return {pad({totals, multiplies}, {{"before", before}, {"after", Dims(x.rank())}})};
  };
  return {.name = name,
          .inputs = {1},
          .attributes = {{"axis", integer, Attr()},
                         {"dtype", dtype, Attr()},
                         {"include_initial", flag, false}},
          .decompose = decompose};
}

template <bool largest>
OpRecord running_extreme(std::string_view name) {
  const auto decompose = [](const Call& call) -> Values {
    const Value& x = call[0];
    const int axis = normalize_axis(call.attr("axis").integer(), x.rank());
    const Value values = scan({x}, {{"axis", axis}, {"reduce", largest ? "amax" : "amin"}});
    const Value is_record = bitwise_or({equal({x, values}), isnan({x})});
    const Value positions = where({is_record, positions_along(x, axis), 0});
    return {values, scan({positions}, {{"axis", axis}, {"reduce", "amax"}})};
  };
  return {.name = name, .inputs = {1}, .attributes = {{"axis", integer}}, .decompose = decompose};
}

}  // namespace

const Op scan({
    .name = "scan",
    .inputs = {1},
    .attributes = {{"axis", integer}, {"reduce", text}},
    .infer = [](Call& call) -> Types {
      call.axis(call[0].rank());
      const std::string& reduce = call.attr("reduce").text();
      const bool compares = reduce == "amin" || reduce == "amax";
      if (!compares && reduce != "sum" && reduce != "prod") {
        fail(ErrorKind::value, "expected 'sum', 'prod', 'amin' or 'amax' for 'reduce', got '",
             reduce, "'");
      }
      return {{call.promote(compares ? kOrdered : kNumeric), call[0].shape()}};
    },
});

const Op cumulative_sum = running_total<false>("cumulative_sum");
const Op cumulative_prod = running_total<true>("cumulative_prod");
const Op cummin = running_extreme<false>("cummin");
const Op cummax = running_extreme<true>("cummax");

}  // namespace alnico::ops
