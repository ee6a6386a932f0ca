// Reductions and scans. Positions of extremes are decomposed, since MPSGraph's pass over NaN.
#include "ops/reduction.h"

#include "backends/metal/converter.h"
#include "ops/scan.h"

namespace alnico::metal {
namespace {

Reduce kind_of(const Call& call) {
  if (call.op == &ops::scan) return call.attr("reduce").as<Reduce>();
  if (call.op == &ops::sum) return Reduce::sum;
  if (call.op == &ops::prod) return Reduce::prod;
  return call.op == &ops::min || call.op == &ops::argmin ? Reduce::min : Reduce::max;
}

std::string_view refuse(const Call& call, const Types&) {
  const DType dtype = call[0].dtype();
  const Reduce how = kind_of(call);
  const bool is_lacking =
      is_kind(dtype, kComplex) ? how == Reduce::prod : dtype == DType::uint64 && how >= Reduce::min;
  return is_lacking ? "MPSGraph lacks it for this type" : "";
}

// One run of neighbouring axes at a time.
Terms lower_reduction(const Site& site) {
  const Shape axes = site.attr("axes").integers();
  Term x = site[0];
  for (int last = x.rank(), first; last > 0; last = std::min(first, last - 1)) {
    Shape kept = x.shape;
    for (first = last; axes.contains(first - 1);) kept[--first] = 1;
    if (kept != x.shape)
      x = reshape(reduce(kind_of(site.call), reshape(x, around(x.shape, first, last)), 1), kept);
  }
  return {x};
}

Term accumulate(Reduce how, const Term& x) {
  MPSGraph* graph = x.graph;
  switch (how) {
    case Reduce::sum: return x.with([graph cumulativeSumWithTensor:x.tensor axis:1 name:nil]);
    case Reduce::prod: return x.with([graph cumulativeProductWithTensor:x.tensor axis:1 name:nil]);
    case Reduce::min: return x.with([graph cumulativeMinimumWithTensor:x.tensor axis:1 name:nil]);
    default: break;
  }
  return x.with([graph cumulativeMaximumWithTensor:x.tensor axis:1 name:nil]);
}

Terms lower_scan(const Site& site) {
  const Reduce how = kind_of(site.call);
  const Term x = around(site[0], site.axis());
  const Term y = by_parts({x}, [&](const Terms& parts) {
    return widened(parts[0], [&](const Term& wide) { return accumulate(how, wide); });
  });
  if (!x.is(kFloat) || how < Reduce::min) return {y};
  return {where(accumulate(Reduce::max, cast(is_nan(x), DType::int32)) > 0, NAN, y)};
}

const Converter reduction = {.lower = lower_reduction, .takes_halves = true, .refusal = refuse};

const Registration reduction_operations = {
    {ops::sum, reduction},
    {ops::prod, reduction},
    {ops::min, reduction},
    {ops::max, reduction},
    {ops::scan, {.lower = lower_scan, .takes_halves = true, .refusal = refuse}},
};

}  // namespace
}  // namespace alnico::metal
