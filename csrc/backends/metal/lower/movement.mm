// Operations that move, make or pick elements. Padding is decomposed into concatenation.
#include "backends/metal/lowering.h"
#include "ops/creation.h"
#include "ops/indexing.h"
#include "ops/shape.h"

namespace alnico::metal {
namespace {

using S = const Site&;

Rule moving(Term (*function)(S)) {
  return {.lower = [function](S site) -> Terms { return {function(site)}; }, .takes_halves = true};
}

Term lower_slice(S site) {
  const auto [start, length, step] =
      ops::resolve_slice(site[0].shape[site.axis()], site.call.attrs);
  return slice(site[0], site.axis(), start.value(), length.value(), step);
}

Term lower_pick(S site) {
  const int64_t index = site.attr("index").integer(), size = site[0].shape[site.axis()];
  return slice(site[0], site.axis(), index < 0 ? index + size : index, 1);
}

Term lower_unfold(S site) {
  const Shape windows = {site.shape()[site.axis()], site.shape().back()};
  const Term cells = gather(around(site[0], site.axis()), 1,
                            offsets(site[0].graph, windows, {site.attr("step").integer(), 1}));
  return transpose(cells, {0, 1, 3, 2});
}

Term positions(S site) {
  return cast(site.lowering.checked(site[1], site[0].shape[site.axis()]), DType::int32);
}

Term scatter(const Term& x, const Term& places, const Term& values, MPSGraphScatterMode mode) {
  return x.with([x.graph scatterAlongAxis:0
                           withDataTensor:x.tensor
                            updatesTensor:broadcast(values, places.shape).tensor
                            indicesTensor:places.tensor
                                     mode:mode
                                     name:nil]);
}

Term lower_scatter(S site) {
  MPSGraph* graph = site[0].graph;
  const int64_t count = site[1].size();
  Shape strides = Layout::contiguous(site[0].dtype, site[0].shape).strides;
  const int64_t step = std::exchange(strides[site.axis()], 0);
  const Term places =
      reshape(offsets(graph, site[1].shape, strides) + positions(site) * step, {count});
  const Term x = reshape(site[0], {site[0].size()}), values = reshape(site[2], {count});
  const auto largest = [&](const Term& numbers) {
    const Term none = broadcast(scalar(graph, DType::int32, -1), x.shape);
    return scatter(none, places, numbers, MPSGraphScatterModeMax);
  };
  // Of duplicates, MPSGraph may set any, so each target looks up the last.
  if (site.attr("reduce").as<Reduce>() == Reduce::none) {
    const Term last = largest(iota(graph, count));
    return where(last < 0, x, gather(values, 0, maximum(last, 0)));
  }
  constexpr MPSGraphScatterMode kModes[] = {MPSGraphScatterModeAdd, MPSGraphScatterModeMul,
                                            MPSGraphScatterModeMin, MPSGraphScatterModeMax};
  const Reduce how = site.attr("reduce").as<Reduce>();
  const Term y = by_parts({x, values}, [&](const Terms& parts) {
    return widened(parts[0], [&](const Term& wide) {
      return scatter(wide, places, cast(parts[1], wide.dtype), kModes[static_cast<int>(how)]);
    });
  });
  if (!x.is(kFloat) || how < Reduce::min) return y;
  return where(is_nan(x) | (largest(cast(is_nan(values), DType::int32)) > 0), NAN, y);
}

std::string_view refuse_scatter(const Call& call, const Types&) {
  const DType dtype = call[0].dtype();
  const auto how = call.attr("reduce").as<Reduce>();
  const bool is_wide =
      is_kind(dtype, kComplex) ? how != Reduce::sum : size_of(dtype) > 4 || dtype == DType::uint32;
  return is_wide && how != Reduce::none ? "MPSGraph combines duplicates only in int32 and float32"
                                        : "";
}

const Registration registration = {
    {ops::copy, moving([](S site) { return site[0]; })},
    {ops::permute_dims,
     moving([](S site) { return transpose(site[0], site.attr("axes").integers()); })},
    {ops::broadcast_to, moving([](S site) { return broadcast(site[0], site.shape()); })},
    {ops::slice, moving(lower_slice)},
    {ops::pick, moving(lower_pick)},
    {ops::unfold, moving(lower_unfold)},
    {ops::concat, moving([](S site) { return concat(site.inputs, site.axis()); })},
    {ops::iota, moving([](S site) {
       return cast(iota(site.lowering.graph(), site.shape()[0]), DType::int64);
     })},
    {ops::take, moving([](S site) { return gather(site[0], site.axis(), positions(site)); })},
    {ops::take_along_axis,
     moving([](S site) { return gather_along(site[0], site.axis(), positions(site)); })},
    {ops::wrap_indices,
     moving([](S site) { return site.lowering.checked(site[0], site.attr("size").integer()); })},
    {ops::scatter,
     {.lower = [](S site) -> Terms { return {lower_scatter(site)}; },
      .takes_halves = true,
      .refusal = refuse_scatter}},
};

}  // namespace
}  // namespace alnico::metal
