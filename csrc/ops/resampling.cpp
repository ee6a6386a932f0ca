#include "ops/resampling.h"

#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/manipulation.h"
#include "ops/options.h"
#include "ops/padding.h"
#include "ops/reduction.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

enum class Rounding { half_up, half_down, half_even, half_odd, floor, ceil };

constexpr EnumValue kModes[] = {
    {"nearest", ResampleMode::nearest}, {"linear", ResampleMode::linear},
    {"bilinear", ResampleMode::linear}, {"trilinear", ResampleMode::linear},
    {"cubic", ResampleMode::cubic},     {"bicubic", ResampleMode::cubic}};
constexpr EnumValue kRoundings[] = {
    {"half_up", Rounding::half_up},     {"half_down", Rounding::half_down},
    {"half_even", Rounding::half_even}, {"half_odd", Rounding::half_odd},
    {"floor", Rounding::floor},         {"ceil", Rounding::ceil}};
constexpr EnumValue kAlignments[] = {{"origin", Alignment::origin},
                                     {"edges", Alignment::edges},
                                     {"corners", Alignment::corners},
                                     {"middle", Alignment::middle},
                                     {"edges_if_several", Alignment::edges_if_several}};
constexpr EnumValue kGridPaddings[] = {
    {"zeros", GridPadding::constant},     {"border", GridPadding::edge},
    {"reflection", GridPadding::mirror},  {"constant", GridPadding::constant},
    {"edge", GridPadding::edge},          {"reflect", GridPadding::reflect},
    {"symmetric", GridPadding::symmetric}};

// A pixel along one axis, as int64, and its share of a sample, which is null if it has all.
struct Tap {
  Value position, weight;
};
using Taps = SmallVector<Tap, 4>;

class Interpolation {
 public:
  explicit Interpolation(const Attrs& attrs)
      : mode_(attrs["mode"].as<ResampleMode>()),
        rounding_(attrs["rounding"].as<Rounding>()),
        cubic_a_(attrs["cubic_a"].real()) {}

  static std::vector<AttrSpec> with_attributes(std::vector<AttrSpec> more) {
    more.insert(more.end(), {enum_attribute("mode", kModes, ResampleMode::linear),
                             enum_attribute("rounding", kRoundings, Rounding::half_up),
                             {"cubic_a", real, -0.75}});
    return more;
  }

  // The type in which pixels of the given type are read.
  DType dtype(DType pixels) const {
    return mode_ == ResampleMode::nearest ? pixels : promote_literal(pixels, DType::float32);
  }

  Taps taps(Value source) const {
    source = clip({source, -0x1p60, 0x1p60});
    if (mode_ == ResampleMode::nearest) return {{cast(rounded(source), DType::int64), {}}};
    const Value whole = floor({source}), t = source - whole, left = cast(whole, DType::int64);
    if (mode_ == ResampleMode::linear) return {{left, 1 - t}, {left + 1, t}};
    const auto near = [&](const Value& d) {
      return (d * (cubic_a_ + 2) - (cubic_a_ + 3)) * d * d + 1;
    };
    const auto far = [&](const Value& d) { return (((d - 5) * d + 8) * d - 4) * cubic_a_; };
    return {
        {left - 1, far(t + 1)}, {left, near(t)}, {left + 1, near(1 - t)}, {left + 2, far(2 - t)}};
  }

 private:
  Value rounded(const Value& x) const {
    if (rounding_ == Rounding::floor) return floor({x});
    if (rounding_ == Rounding::ceil) return ceil({x});
    const Value even = round({x});
    if (rounding_ == Rounding::half_even) return even;
    const Value at_tie = rounding_ == Rounding::half_up     ? x + 0.5
                         : rounding_ == Rounding::half_down ? x - 0.5
                                                            : x * 2 - even;
    return where({equal({abs({x - even}), 0.5}), at_tie, even});
  }

  ResampleMode mode_;
  Rounding rounding_;
  double cubic_a_;
};

// Without a scale this divides whole numbers once, so that ties are exact.
Value source_positions(const Value& i, const Dim& old_size, const Dim& new_size,
                       Alignment alignment, const Value& scale = {}) {
  if (alignment == Alignment::edges_if_several)
    alignment = new_size == 1 ? Alignment::origin : Alignment::edges;
  if (alignment == Alignment::corners) return i * (old_size - 1) / alnico::max(new_size - 1, 1);
  if (alignment == Alignment::origin) return scale ? i / scale : i * old_size / new_size;
  if (!scale) return ((i * 2 + 1) * old_size - new_size) / (new_size * 2);
  if (alignment == Alignment::edges) return (i + 0.5) / scale - 0.5;
  return ((i * 2 - (new_size - 1)) / scale + (old_size - 1)) * 0.5;
}

Value is_inside(const Value& position, const Dim& size) {
  return bitwise_and({less_equal({0, position}), less({position, size})});
}

// Takes taps that lie within the axis. Their shape replaces it.
Value sample(const Value& x, int axis, const Taps& taps) {
  if (!taps[0].weight && x.dtype() != DType::float32)
    return take({x, taps[0].position}, {{"axis", axis}});
  const Dims& points = taps[0].position.shape();
  Values positions, weights;
  for (const auto& [position, weight] : taps) {
    positions.push_back(flatten(position));
    weights.push_back(flatten(spread_to(cast(weight ? weight : 1, x.dtype()), points)));
  }
  const Value y = blend({x, stack(positions), stack(weights)}, {{"axis", axis}});
  const Dims& shape = x.shape();
  return with_shape(y,
                    joined(joined(shape.slice(0, axis), points), shape.slice(axis + 1, x.rank())));
}

Types infer_blend(Call& call) {
  Type result = call[0].type();
  require_kind("a tensor", result.dtype, kInexact);
  require_kind("positions", call[1].dtype(), kInteger);
  require_rank("positions", call[1], 2, 2);
  require_shape("weights", call[2], call[1].shape());
  if (call[1].size(0) == 0) fail(ErrorKind::value, "expected at least one tap");
  result.shape[call.axis(result.rank())] = call[1].size(1);
  call.inputs = {call[0], cast(call[1], DType::int64), cast(call[2], result.dtype)};
  return {result};
}

Values decompose_blend(const Call& call) {
  const int axis = call.attr("axis").integer();
  const Value weights = with_axes(call[2], axis_range(2, 1 + call[0].rank() - axis));
  return {sum({take({call[0], call[1]}, call.attrs) * weights}, {{"axes", axis}})};
}

Shape resized_axes(Call& call) {
  const int count = call.attr("sizes").dims().size();
  if (!call.attr("layout").is_none()) {
    if (!call.attr("axes").is_none() || count < 1 || count > 4)
      fail(ErrorKind::value, "a 'layout' takes 1 to 4 sizes and no 'axes'");
    const Shape order = data_layout(call.attrs, count).axes();
    require_rank("an input", call[0], order.size(), order.size());
    Shape axes(count);
    for (int axis = 0; axis < order.size(); ++axis) {
      if (order[axis] >= 2) axes[order[axis] - 2] = axis;
    }
    call.attrs.set("axes", axes);
    call.attrs.set("layout", Attr());
  } else if (call.attr("axes").is_none()) {
    require_rank("an input", call[0], count);
    call.attrs.set("axes", axis_range(-count, 0));
  }
  return call.axes(call[0].rank());
}

Types infer_resize(Call& call) {
  call.inputs[0] = cast(call[0], Interpolation(call.attrs).dtype(call[0].dtype()));
  Type result = call[0].type();
  const Shape axes = resized_axes(call);
  const Dims sizes = per_axis(call.attrs, "sizes", axes.size(), 0);
  call.attrs.set("sizes", sizes);
  for (int i = 0; i < axes.size(); ++i) {
    if (result.shape[axes[i]] == 0 && surely_less(0, sizes[i]))
      fail(ErrorKind::value, "cannot enlarge the empty axis ", axes[i], " of ", call[0].shape());
    result.shape[axes[i]] = sizes[i];
  }
  for (int i = 1; i < call.inputs.size(); ++i) {
    require_kind("scales and offsets", call[i].dtype(), kReal);
    require_shape("scales and offsets", call[i], {axes.size()});
    call.inputs[i] = cast(call[i], promote(call[i].dtype(), DType::float32));
  }
  return {result};
}

// Resamples along the axis that is entry `index` of the attributes.
Value resize_axis(const Call& call, const Value& x, int index) {
  const int axis = call.attr("axes").integers()[index];
  const Dim &old_size = x.size(axis), &new_size = call.attr("sizes").dims()[index];
  const Value scale = call.inputs.size() > 1 ? at_index(call[1], 0, index) : Value();
  if (!scale && old_size == new_size) return x;
  Value i = cast(counting(new_size), scale ? scale.dtype() : DType::float64);
  if (call.inputs.size() > 2) i = i - at_index(call[2], 0, index);
  Taps taps = Interpolation(call.attrs)
                  .taps(source_positions(i, old_size, new_size,
                                         call.attr("alignment").as<Alignment>(), scale));

  if (taps.size() > 1 && call.attr("exclude_outside").flag()) {
    Value total = 0;
    for (auto& [position, weight] : taps) {
      weight = where({is_inside(position, old_size), weight, 0});
      total = total + weight;
    }
    for (Tap& tap : taps) tap.weight = tap.weight / total;
  }
  for (Tap& tap : taps) tap.position = fold_positions(tap.position, old_size, Boundary::edge);
  return sample(x, axis, taps);
}

// Lookups along inner axes are the slow ones, so they come while the image is small.
Values decompose_resize(const Call& call) {
  const Shape axes = call.attr("axes").integers();
  Shape order = axis_range(0, axes.size());
  std::ranges::sort(order, {}, [&](int64_t i) {
    const bool shrinks = surely_less(call.attr("sizes").dims()[i], call[0].size(axes[i]));
    return shrinks ? axes[i] - 2 * call[0].rank() : -axes[i];
  });
  Value x = call[0];
  for (int64_t index : order) x = resize_axis(call, x, index);
  return {x.shape() == call[0].shape() ? copy({x}) : x};
}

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

const Op blend({
    .name = "blend",
    .inputs = {3},
    .attributes = {{"axis", integer}},
    .infer = infer_blend,
    .decompose = decompose_blend,
    .is_public = true,
});

const Op resize({
    .name = "resize",
    .inputs = {1, 3},
    .attributes = Interpolation::with_attributes({{"sizes", integers},
                                                  {"axes", integers, Attr()},
                                                  {"layout", text, Attr()},
                                                  enum_attribute("alignment", kAlignments,
                                                                 Alignment::edges),
                                                  {"exclude_outside", flag, false}}),
    .infer = infer_resize,
    .decompose = decompose_resize,
    .is_public = true,
});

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
