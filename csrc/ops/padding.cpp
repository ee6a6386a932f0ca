#include "ops/padding.h"

#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/options.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

Types infer_extend(Call& call) {
  Type result = call[0].type();
  const Boundary boundary = call.attr("mode").as<Boundary>();
  if (boundary == Boundary::antiwrap) require_kind("a tensor", result.dtype, kNumeric);
  require_rank("a constant", call[1], 0, 0);
  call.inputs[1] = conform(call[1], {result.dtype, {}});
  for (const char* side : {"before", "after"}) {
    const Dims counts = per_axis(call.attrs, side, result.rank(), 0);
    call.attrs.set(side, counts);
    for (int axis = 0; axis < result.rank(); ++axis) {
      if (boundary != Boundary::constant && call[0].size(axis) == 0 && surely_less(0, counts[axis]))
        fail(ErrorKind::value, "only a constant can extend the empty axis ", axis);
      result.shape[axis] = result.shape[axis] + counts[axis];
    }
  }
  return {result};
}

// Only the borders are looked up, so the bulk is a plain copy.
Values decompose_extend(const Call& call) {
  const Boundary boundary = call.attr("mode").as<Boundary>();
  const Dims &before = call.attr("before").dims(), &after = call.attr("after").dims();
  Value x = call[0];
  if (boundary == Boundary::constant)
    return {pad({x, call[1]}, {{"before", before}, {"after", after}})};

  bool extended = false;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    const Dim size = x.size(axis);
    const auto border = [&](const Value& positions) {
      const Value cells = take({x, fold_positions(positions, size, boundary)}, {{"axis", axis}});
      if (boundary != Boundary::antiwrap) return cells;
      const Value is_negated = less_equal({size, remainder({positions, size * 2})});
      return where({along(is_negated, axis, x.rank()), -cells, cells});
    };
    x = concat(
        {border(counting(before[axis]) - before[axis]), x, border(counting(after[axis]) + size)},
        {{"axis", axis}});
    extended = true;
  }
  return {extended ? x : copy({x})};
}

}  // namespace

Value fold_positions(const Value& positions, const Dim& size, Boundary boundary) {
  if (boundary == Boundary::constant || boundary == Boundary::edge)
    return minimum({maximum({positions, 0}), size - 1});
  if (boundary == Boundary::wrap || boundary == Boundary::antiwrap)
    return remainder({positions, size});
  const int repeats_edge = boundary == Boundary::symmetric;
  const Dim period = alnico::max((size - 1 + repeats_edge) * 2, 1);
  const Value phase = remainder({positions, period});
  return minimum({phase, Value(period - repeats_edge) - phase});
}

const Op extend({
    .name = "extend",
    .inputs = {2},
    .attributes = {{"before", integers},
                   {"after", integers},
                   enum_attribute("mode", kBoundaries, Boundary::constant)},
    .infer = infer_extend,
    .decompose = decompose_extend,
    .selects = true,
    .is_public = true,
});

}  // namespace alnico::ops
