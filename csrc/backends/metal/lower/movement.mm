// Operations that move, make or pick elements. Padding is decomposed into concatenation.
#include "backends/metal/lowering.h"
#include "ops/creation.h"
#include "ops/indexing.h"
#include "ops/shape.h"

namespace alnico::metal {
namespace {

using S = const Site&;

Converter moving(Term (*function)(S)) {
  return {.lower = [function](S site) -> Terms { return {function(site)}; }, .takes_halves = true};
}

Term lower_slice(S site) {
  const auto [start, length, step] =
      ops::resolve_slice(site[0].shape[site.axis()], site.call.attrs);
  // A key/value cache is written, and then only its front is read.
  const UpdatedTerm* updated = site.lowering.find_update(site[0]);
  if (updated && updated->write.view == around(site[0].shape, site.axis(), site.axis() + 1))
    return read_slices(*updated, start.value(), length.value(), step);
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

const Registration movement_operations = {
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
};

}  // namespace
}  // namespace alnico::metal
