// Windows as the columns of a matrix, and back.
#include "ops/arrange.h"
#include "ops/indexing.h"
#include "ops/manipulation.h"
#include "ops/options.h"
#include "ops/sliding.h"
#include "ops/window_placement.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

// The layout of columns that goes with that of images.
NamedLayout column_layout(const Attrs& attrs) {
  const std::string name = attrs["layout"].is_none() ? "ncw" : attrs["layout"].text();
  std::string letters = name.find('n') == name.npos ? "" : "n";
  letters += name.ends_with('c') ? "wc" : "cw";
  return data_layout({{"layout", letters}}, 1);
}

Value as_columns(const Value& x, const Value& fill, const WindowPlacement& placement) {
  const Value cells = placement.cells(x, fill);
  const Value rows = moveaxis(
      {cells}, {{"source", placement.cell_axes()}, {"destination", axis_range(2, x.rank())}});
  return with_shape(copy({rows}), {x.size(0), x.size(1) * product(placement.kernel),
                                   product(cells.shape().slice(2, x.rank()))});
}

Values decompose_im2col(const Call& call) {
  const int rank = spatial_rank(call.attrs);
  const Value x = data_layout(call.attrs, rank).to_standard("an input", call[0]);
  const WindowPlacement placement(call.attrs, per_axis(call.attrs, "kernel", rank, 1),
                                  spatial_sizes(x));
  return {column_layout(call.attrs).from_standard(as_columns(x, false, placement))};
}

// What would come from the padding goes to one more cell, which is dropped.
Values decompose_col2im(const Call& call) {
  const int rank = spatial_rank(call.attrs);
  const Value columns = column_layout(call.attrs).to_standard("columns", call[0]);
  const Dims sizes = per_axis(call.attrs, "sizes", rank, 0);
  const WindowPlacement placement(call.attrs, per_axis(call.attrs, "kernel", rank, 1), sizes);
  const Dim area = product(sizes), cells = product(placement.kernel);
  const Value targets = as_columns(numbered(sizes), area, placement);
  if (surely_differ(columns.size(1) % cells, 0) ||
      surely_differ(columns.size(2), targets.size(2))) {
    fail(ErrorKind::value, "expected ", targets.size(2), " columns of a multiple of ", cells,
         " elements, got shape ", call[0].shape());
  }
  const Dims planes = {columns.size(0), floor_div(columns.size(1), cells)};
  const Value totals = index_reduce(
      {spread_to(cast(0, columns.dtype()), joined(planes, {area + 1})), flatten(targets),
       with_shape(expecting(columns, {planes[0], planes[1] * cells, targets.size(2)}),
                  joined(planes, {cells * targets.size(2)}))},
      {{"axis", 2}, {"reduce", Reduce::sum}});
  const Value image = with_shape(between(totals, 2, {}, area), joined(planes, sizes));
  return {data_layout(call.attrs, rank).from_standard(image)};
}

}  // namespace

const Op im2col = windowed("im2col", {1}, decompose_im2col, {{"kernel", integers}});
const Op col2im =
    windowed("col2im", {1}, decompose_col2im, {{"kernel", integers}, {"sizes", integers}});

}  // namespace alnico::ops
