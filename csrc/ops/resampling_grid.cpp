// Reading an image at the points of a grid.
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/interpolation.h"
#include "ops/manipulation.h"
#include "ops/options.h"
#include "ops/padding.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

constexpr EnumValue kGridPaddings[] = {
    {"zeros", GridPadding::constant},     {"border", GridPadding::edge},
    {"reflection", GridPadding::mirror},  {"constant", GridPadding::constant},
    {"edge", GridPadding::edge},          {"reflect", GridPadding::reflect},
    {"symmetric", GridPadding::symmetric}};

Boundary sampling_boundary(const Attrs& attrs) {
  switch (attrs["padding_mode"].as<GridPadding>()) {
    case GridPadding::edge: return Boundary::edge;
    case GridPadding::reflect: return Boundary::reflect;
    case GridPadding::symmetric: return Boundary::symmetric;
    case GridPadding::mirror:
      return attrs["align_corners"].flag() ? Boundary::reflect : Boundary::symmetric;
    default: return Boundary::constant;
  }
}

Types infer_grid_sample(Call& call) {
  const Value& grid = call[1];
  require_rank("a grid", grid, 3, 5);
  require_kind("a grid", grid.dtype(), kFloat);
  require_rank("a fill value", call[2], 0, 0);
  const int count = grid.rank() - 2;
  const Shape order = data_layout(call.attrs, count).axes();
  if (order.size() != grid.rank()) fail(ErrorKind::value, "expected a layout with 'n' and 'c'");
  require_rank("an input", call[0], grid.rank(), grid.rank());

  const Dims image = select(call[0].shape(), inverse_order(order));
  if (surely_differ(image[0], grid.size(0)) || surely_differ(grid.size(-1), count) ||
      image.slice(2, image.size()).contains(0)) {
    fail(ErrorKind::value, "a grid of shape ", grid.shape(), " does not fit an input of shape ",
         call[0].shape());
  }
  const DType type = Interpolation(call.attrs).dtype(call[0].dtype());
  call.inputs[0] = cast(call[0], type);
  call.inputs[2] = conform(call[2], {type, {}});
  return {{type, select(joined(image.slice(0, 2), grid.shape().slice(1, count + 1)), order)}};
}

// Where the grid points lie along spatial axis `axis` of an image, which has the given size.
Value grid_positions(const Call& call, int axis, const Dim& size) {
  const Value& grid = call[1];
  const bool corners = call.attr("align_corners").flag();
  const bool normalized = call.attr("normalized").flag();
  Value p = at_index(grid, -1, -1 - axis);
  if (normalized) p = p * (size - corners) * 0.5;
  if (call.attr("relative").flag()) {
    const Dim& points = grid.size(axis + 1);
    const Value own = source_positions(cast(counting(points), p.dtype()), size, points,
                                       corners ? Alignment::corners : Alignment::edges);
    return p + along(own, axis + 1, p.rank());
  }
  if (normalized) return p + cast(size - 1, p.dtype()) * 0.5;
  return corners ? p : p - 0.5;
}

// Each point reads a whole row of channels at each combination of its axes' taps.
Values decompose_grid_sample(const Call& call) {
  const int rank = call[0].rank();
  const NamedLayout layout = data_layout(call.attrs, rank - 2);
  const Value x = layout.to_standard("an input", call[0]);
  const Boundary boundary = sampling_boundary(call.attrs);

  struct Corner {
    Value row, weight, inside;
  };
  std::vector<Corner> corners = {{along(counting(x.size(0)), 0, rank - 1), {}, true}};
  for (int axis = 2; axis < rank; ++axis) {
    const Dim& size = x.size(axis);
    std::vector<Corner> next;
    for (const Tap& tap : Interpolation(call.attrs).taps(grid_positions(call, axis - 2, size))) {
      const Value position = fold_positions(tap.position, size, boundary);
      for (const auto& [row, weight, inside] : corners) {
        next.push_back({row * size + position, weight ? weight * tap.weight : tap.weight,
                        boundary == Boundary::constant
                            ? bitwise_and({inside, is_inside(tap.position, size)})
                            : Value()});
      }
    }
    corners = std::move(next);
  }

  // One more row holds the fill value.
  const Dim count = x.size(0) * product(x.shape().slice(2, rank));
  const Value pixels = moveaxis({x}, {{"source", 1}, {"destination", -1}});
  Value rows = with_shape(pixels, {count, x.size(1)});
  if (boundary == Boundary::constant) rows = concat({rows, spread_to(call[2], {1, x.size(1)})});
  Taps taps;
  for (const auto& [row, weight, inside] : corners)
    taps.push_back({inside ? where({inside, row, count}) : row, weight});
  const Value y = sample(rows, 0, taps);
  return {layout.from_standard(moveaxis({y}, {{"source", -1}, {"destination", 1}}))};
}

}  // namespace

const Op grid_sample({
    .name = "grid_sample",
    .inputs = {3},
    .attributes = Interpolation::with_attributes({{"layout", text, Attr()},
                                                  enum_attribute("padding_mode", kGridPaddings,
                                                                 GridPadding::constant),
                                                  {"align_corners", flag, false},
                                                  {"normalized", flag, true},
                                                  {"relative", flag, false}}),
    .infer = infer_grid_sample,
    .decompose = decompose_grid_sample,
    .is_public = true,
});

}  // namespace alnico::ops
