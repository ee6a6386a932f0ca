#include "ops/sliding.h"

#include <cmath>

#include "ops/arrange.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/manipulation.h"
#include "ops/options.h"
#include "ops/padding.h"
#include "ops/reduction.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

enum class Padding { explicit_, valid, same, same_lower };
constexpr EnumValue kPaddings[] = {{"explicit", Padding::explicit_},
                                   {"valid", Padding::valid},
                                   {"same", Padding::same},
                                   {"same_lower", Padding::same_lower}};

int spatial_rank(const Attrs& attrs) {
  const int64_t rank = attrs["rank"].integer();
  if (rank < 1 || rank > 4) fail(ErrorKind::value, "expected 1 to 4 spatial axes, got ", rank);
  return rank;
}

Dims spatial_sizes(const Value& x) { return x.shape().slice(2, x.rank()); }

// How windows lie over spatial axes of given sizes, with any named padding worked out.
struct Placement {
  Dims kernel, strides, dilations, before, after;
  Padding padding;

  Placement(const Attrs& attrs, const Dims& window, const Dims& sizes)
      : kernel(window),
        strides(attrs["strides"].is_none() ? window : per_axis(attrs, "strides", rank(), 1)),
        dilations(per_axis(attrs, "dilations", rank(), 1)),
        padding(attrs["padding"].as<Padding>()) {
    const bool has_sides = attrs["pads"].dims().size() == 2 * rank();
    const Dims pads = per_axis(attrs, "pads", has_sides ? 2 * rank() : rank(), 0);
    before = pads.slice(0, rank());
    after = pads.slice(pads.size() - rank(), pads.size());
    if (padding == Padding::explicit_) return;
    if (pads != Dims(pads.size())) fail(ErrorKind::value, "named padding takes no 'pads'");
    for (int i = 0; padding != Padding::valid && i < rank(); ++i) {
      const Dim total = alnico::max(reach(i, ceil_div(sizes[i], strides[i])) - sizes[i], 0);
      before[i] = floor_div(total + (padding == Padding::same_lower), 2);
      after[i] = total - before[i];
    }
  }

  int rank() const { return kernel.size(); }
  // The cells that so many windows span along an axis.
  Dim reach(int axis, const Dim& count) const {
    return (count - 1) * strides[axis] + (kernel[axis] - 1) * dilations[axis] + 1;
  }

  Attrs with(Attrs more) const {
    more.set("strides", strides);
    more.set("dilations", dilations);
    more.set("pads", joined(before, after));
    return more;
  }

  // (batch, channels, positions..., kernel...)
  Value cells(const Value& x, const Value& fill, bool ceil_mode = false) const {
    return sliding_windows({x, fill}, with({{"kernel", kernel}, {"ceil_mode", ceil_mode}}));
  }
  Shape cell_axes() const { return axis_range(2 + rank(), 2 + 2 * rank()); }

  // Gives x its padding now, as the attributes "offsets" and `mode` say, and leaves none to do.
  Value take_padding(Value x, const Attrs& attrs, const Value& constant, const Attr& mode) {
    const Attr& given = attrs["offsets"];
    if (!given.is_none() &&
        (padding != Padding::explicit_ || joined(before, after) != Dims(2 * rank())))
      fail(ErrorKind::value, "expected either 'offset' or 'padding'");
    const Dims offsets = given.is_none() ? Dims() : per_axis(attrs, "offsets", rank(), INT32_MIN);
    Dims lengths;
    for (int i = 0; i < offsets.size(); ++i) {
      const Dim& size = x.size(i + 2);
      lengths.push_back(reach(i, ceil_div(size, strides[i])));
      before[i] = alnico::max(0 - offsets[i], 0);
      after[i] = alnico::max(offsets[i] + lengths[i] - size, 0);
    }
    x = extend(
        {x, constant},
        {{"before", joined({0, 0}, before)}, {"after", joined({0, 0}, after)}, {"mode", mode}});
    for (int i = 0; i < offsets.size(); ++i) {
      const Dim start = offsets[i] + before[i];
      x = between(x, i + 2, start, start + lengths[i]);
    }
    before = after = Dims(rank());
    return x;
  }
};

// Reduces `term` over the cells of each window. The operands broadcast to the first, whose last
// `rank` axes are the cells. Small windows are unrolled, so that loops run along the positions.
Value reduce_cells(const Op& reduction, int rank, Values operands,
                   FunctionRef<Value(const Values&)> term) {
  constexpr int64_t kMostUnrolled = 32;
  const int first = operands[0].rank() - rank;
  const Dims kernel = operands[0].shape().slice(first, first + rank);
  if (!all_known(kernel) || product(kernel).value() > kMostUnrolled)
    return reduction({term(operands)}, {{"axes", axis_range(first, first + rank)}});

  const Op& combine = &reduction == &sum    ? add
                      : &reduction == &prod ? multiply
                      : &reduction == &min  ? minimum
                                            : maximum;
  Value total;
  for (int64_t cell = 0; cell < product(kernel).value(); ++cell) {
    Values slices = operands;
    for (Value& slice : slices) {
      for (int64_t axis = rank - 1, rest = cell; axis >= 0; rest /= kernel[axis--].value())
        slice = at_index(slice, -1, slice.size(-1) == 1 ? 0 : rest % kernel[axis].value());
    }
    total = total ? combine({total, term(slices)}) : term(slices);
  }
  return total;
}

Value with_bias(const Value& y, const Call& call) {
  if (call.inputs.size() < 3) return y;
  if (surely_differ(product(call[2].shape()), y.size(1)))
    fail(ErrorKind::value, "expected a bias of shape (", y.size(1), ",), got ", call[2].shape());
  return y + with_shape(call[2], joined({y.size(1)}, Dims(y.rank() - 2, 1)));
}

Values decompose_convolution(const Call& call) {
  const int rank = spatial_rank(call.attrs);
  const NamedLayout layout = data_layout(call.attrs, rank);
  Value x = layout.to_standard("an input", call[0]);
  Value weight = weight_layout(call.attrs, rank, "oi").to_standard("a weight", call[1]);
  Placement placement(call.attrs, spatial_sizes(weight), spatial_sizes(x));
  Dim groups = call.attr("groups").dim();
  if (call.attr("depthwise").flag()) {
    groups = weight.size(1);
    weight = with_shape(swapaxes({weight}, {{"first", 0}, {"second", 1}}),
                        joined({groups * weight.size(0), 1}, placement.kernel));
  }
  if (!call.attr("offsets").is_none())
    x = placement.take_padding(x, call.attrs, 0, Boundary::constant);
  const Value y = conv({x, weight}, placement.with({{"groups", groups}}));
  return {layout.from_standard(with_bias(y, call))};
}

Values decompose_transposed_convolution(const Call& call) {
  const int rank = spatial_rank(call.attrs);
  const NamedLayout layout = data_layout(call.attrs, rank);
  const Value x = layout.to_standard("an input", call[0]);
  const Value weight = weight_layout(call.attrs, rank, "io").to_standard("a weight", call[1]);

  // The padding is that of the convolution which this undoes, from the result to x.
  const bool has_size = !call.attr("output_size").is_none();
  Dims sizes = has_size ? per_axis(call.attrs, "output_size", rank, 1)
                        : per_axis(call.attrs, "strides", rank, 1);
  for (int i = 0; !has_size && i < rank; ++i) sizes[i] = sizes[i] * x.size(i + 2);
  const Placement placement(call.attrs, spatial_sizes(weight), sizes);

  Dims extra = per_axis(call.attrs, "output_padding", rank, 0);
  if (has_size || placement.padding >= Padding::same) {
    if (extra != Dims(rank))
      fail(ErrorKind::value, "'output_padding' goes with neither 'output_size' nor 'same' padding");
    for (int i = 0; i < rank; ++i) {
      extra[i] =
          sizes[i] + placement.before[i] + placement.after[i] - placement.reach(i, x.size(i + 2));
      if (surely_less(extra[i], 0) || surely_less(placement.strides[i] - 1, extra[i])) {
        fail(ErrorKind::value, "a convolution of size ", sizes, " would not give size ",
             spatial_sizes(x));
      }
    }
  }
  const Value y = conv_transpose(
      {x, weight}, placement.with({{"groups", call.attr("groups")}, {"output_padding", extra}}));
  return {layout.from_standard(with_bias(y, call))};
}

// x with all but its last axes merged, as (batch, 1, those axes).
Value as_planes(const Value& x, int rank) {
  require_rank("an input", x, rank);
  const int first = x.rank() - rank;
  return with_shape(
      x, joined({product(x.shape().slice(0, first)), 1}, x.shape().slice(first, x.rank())));
}

// Gives a result the axes back that `as_planes` took from x.
Value from_planes(const Value& y, const Value& x) {
  return with_shape(y, joined(x.shape().slice(0, x.rank() - y.rank() + 2), spatial_sizes(y)));
}

// The row-major number of each cell of the spatial axes, as (1, 1, sizes...).
Value numbered(const Dims& sizes) {
  return with_shape(counting(product(sizes)), joined({1, 1}, sizes));
}

// The number of the first cell of each window that holds its maximum, or -1 if all is padding.
Value peak_positions(const Value& x, const Value& peaks, const Placement& placement,
                     bool ceil_mode) {
  const Dim none = product(spatial_sizes(x));
  const Value cells = placement.cells(x, 0, ceil_mode);
  const Value numbers = placement.cells(numbered(spatial_sizes(x)), none, ceil_mode);
  const Values operands = {cells, with_axes(peaks, placement.cell_axes()), numbers};
  const Value first = reduce_cells(min, placement.rank(), operands, [&](const Values& v) {
    return where({bitwise_or({equal({v[0], v[1]}), isnan({v[0]})}), v[2], none});
  });
  return where({equal({first, none}), -1, first});
}

// Renumbers positions over the last of `axes`, which are those of x as the caller lays them out.
Value renumbered(const Value& positions, const Value& x, const Placement& placement, Shape axes,
                 int count, bool is_local) {
  Value result = spread_to(cast(0, DType::int64), positions.shape());
  for (int64_t axis : axes.slice(std::max(axes.size() - count, 0), axes.size())) {
    const Value own = along(counting(positions.size(axis)), axis, x.rank());
    if (axis < 2) {
      if (!is_local) result = result * x.size(axis) + own;
      continue;
    }
    const int i = axis - 2;
    const Dim inner = product(x.shape().slice(axis + 1, x.rank()));
    const Value place = remainder({floor_divide({positions, inner}), x.size(axis)});
    if (!is_local) {
      result = result * x.size(axis) + place;
      continue;
    }
    const Value within = place + placement.before[i] - own * placement.strides[i];
    result = result * placement.kernel[i] + floor_divide({within, placement.dilations[i]});
  }
  return where({less({positions, 0}), -1, result});
}

// A window of zeros has a gradient of zero, where the root's own is infinite.
Value pool_powers(const Value& x, const Placement& placement, double p, bool ceil_mode) {
  if (!(p > 0 && p < HUGE_VAL)) fail(ErrorKind::value, "expected a finite positive norm, got ", p);
  const DType type = promote_literal(x.dtype(), DType::float32);
  require_kind("an input", type, kFloat);
  const Value wide = cast(x, promote(type, DType::float32));
  const Value powers = placement.cells(p == 2 ? wide * wide : pow({wide, p}), 0, ceil_mode);
  const Value total =
      reduce_cells(sum, placement.rank(), {powers}, [](const Values& v) { return v[0]; });
  const Value is_zero = equal({total, 0}), safe = where({is_zero, 1, total});
  return cast(
      p == 1 ? copy({total}) : where({is_zero, 0, p == 2 ? sqrt({safe}) : pow({safe, 1 / p})}),
      type);
}

enum class PoolReduce { max, avg, lp };
constexpr EnumValue kPoolReduces[] = {
    {"max", PoolReduce::max}, {"avg", PoolReduce::avg}, {"lp", PoolReduce::lp}};

// How the position of a maximum is numbered: over the last axes of x or of the window.
enum class PeakIndex {
  global1d,
  global2d,
  global3d,
  global4d,
  local1d,
  local2d,
  local3d,
  local4d,
  spatial
};
constexpr EnumValue kPeakIndices[] = {
    {"global1d", PeakIndex::global1d}, {"global2d", PeakIndex::global2d},
    {"global3d", PeakIndex::global3d}, {"global4d", PeakIndex::global4d},
    {"local1d", PeakIndex::local1d},   {"local2d", PeakIndex::local2d},
    {"local3d", PeakIndex::local3d},   {"local4d", PeakIndex::local4d},
    {"spatial", PeakIndex::spatial}};

Values decompose_pool(const Call& call) {
  const int rank = spatial_rank(call.attrs);
  const auto reduce = call.attr("reduce").as<PoolReduce>();
  const bool merges = rank == 4 && call.attr("layout").is_none() && call[0].rank() != 6;
  const NamedLayout layout = data_layout(call.attrs, rank);
  const Value x = merges ? as_planes(call[0], rank) : layout.to_standard("an input", call[0]);
  const auto restored = [&](const Value& y) {
    return merges ? from_planes(y, call[0]) : layout.from_standard(y);
  };
  const Placement placement(call.attrs, per_axis(call.attrs, "kernel", rank, 1), spatial_sizes(x));
  const bool ceil_mode = call.attr("ceil_mode").flag();
  Attrs attrs = placement.with({{"kernel", placement.kernel}, {"ceil_mode", ceil_mode}});

  if (reduce == PoolReduce::lp)
    return {restored(pool_powers(x, placement, call.attr("p").real(), ceil_mode))};
  if (reduce == PoolReduce::avg) {
    attrs.set("count_include_pad", call.attr("count_include_pad"));
    return {restored(avg_pool({x}, attrs))};
  }
  const Value peaks = max_pool({x}, attrs);
  if (call.attr("indices").is_none()) return {restored(peaks)};
  const auto numbering = call.attr("indices").as<PeakIndex>();
  Value positions = peak_positions(x, peaks, placement, ceil_mode);
  if (numbering != PeakIndex::spatial) {
    const bool is_local = numbering >= PeakIndex::local1d;
    const PeakIndex one_axis = is_local ? PeakIndex::local1d : PeakIndex::global1d;
    const int axes = 1 + static_cast<int>(numbering) - static_cast<int>(one_axis);
    positions = renumbered(positions, x, placement, layout.axes(), axes, is_local);
  }
  return {restored(peaks), restored(positions)};
}

enum class StencilReduce { sum, prod, min, max, argmin, argmax };
constexpr EnumValue kStencilReduces[] = {
    {"sum", StencilReduce::sum},       {"prod", StencilReduce::prod},
    {"amin", StencilReduce::min},      {"amax", StencilReduce::max},
    {"argmin", StencilReduce::argmin}, {"argmax", StencilReduce::argmax}};

Values decompose_stencil(const Call& call) {
  const Value& weight = call[1];
  require_rank("a weight", weight, 1, 4);
  const auto reduce = call.attr("reduce").as<StencilReduce>();
  const DType type = Call{nullptr, {call[0], weight}}.common_dtype();
  require_kind("operands", type, kNumeric);
  const DType wide = is_half(type) ? DType::float32 : type;
  Value x = cast(as_planes(call[0], weight.rank()), wide);
  Placement placement(call.attrs, weight.shape(), spatial_sizes(x));
  x = placement.take_padding(x, call.attrs, call[2], call.attr("mode"));
  const Value cells = placement.cells(x, 0);

  const Op* const reductions[] = {&sum, &prod, &min, &max, &argmin, &argmax};
  const Op& reduction = *reductions[static_cast<int>(reduce)];
  if (reduce != StencilReduce::argmin && reduce != StencilReduce::argmax) {
    const Value y = reduce_cells(reduction, weight.rank(), {cells, weight},
                                 [](const Values& v) { return v[0] * v[1]; });
    return {from_planes(cast(y, type), call[0])};
  }
  const Value rows = with_shape(
      cells * weight, joined(cells.shape().slice(0, x.rank()), {product(weight.shape())}));
  return {from_planes(reduction({rows}, {{"axis", -1}}), call[0])};
}

// The layout of columns that goes with that of images.
NamedLayout column_layout(const Attrs& attrs) {
  const std::string name = attrs["layout"].is_none() ? "ncw" : attrs["layout"].text();
  std::string letters = name.find('n') == name.npos ? "" : "n";
  letters += name.ends_with('c') ? "wc" : "cw";
  return data_layout({{"layout", letters}}, 1);
}

Value as_columns(const Value& x, const Value& fill, const Placement& placement) {
  const Value cells = placement.cells(x, fill);
  const Value rows = moveaxis(
      {cells}, {{"source", placement.cell_axes()}, {"destination", axis_range(2, x.rank())}});
  return with_shape(copy({rows}), {x.size(0), x.size(1) * product(placement.kernel),
                                   product(cells.shape().slice(2, x.rank()))});
}

Values decompose_im2col(const Call& call) {
  const int rank = spatial_rank(call.attrs);
  const Value x = data_layout(call.attrs, rank).to_standard("an input", call[0]);
  const Placement placement(call.attrs, per_axis(call.attrs, "kernel", rank, 1), spatial_sizes(x));
  return {column_layout(call.attrs).from_standard(as_columns(x, false, placement))};
}

// What would come from the padding goes to one more cell, which is dropped.
Values decompose_col2im(const Call& call) {
  const int rank = spatial_rank(call.attrs);
  const Value columns = column_layout(call.attrs).to_standard("columns", call[0]);
  const Dims sizes = per_axis(call.attrs, "sizes", rank, 0);
  const Placement placement(call.attrs, per_axis(call.attrs, "kernel", rank, 1), sizes);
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

OpRecord windowed(std::string_view name, OpRecord::Arity inputs, Values (*decompose)(const Call&),
                  std::vector<AttrSpec> more, Attr strides = Dims{1}) {
  more.insert(more.end(), {{"rank", integer, 2},
                           {"layout", text, Attr()},
                           {"strides", integers, std::move(strides)},
                           {"dilations", integers, Dims{1}},
                           {"pads", integers, Dims{0}},
                           enum_attribute("padding", kPaddings, Padding::explicit_)});
  return {.name = name,
          .inputs = inputs,
          .attributes = std::move(more),
          .decompose = decompose,
          .is_public = true};
}

}  // namespace

const Op convolution = windowed("convolution", {2, 3}, decompose_convolution,
                                {{"weight_layout", text, Attr()},
                                 {"groups", integer, 1},
                                 {"offsets", integers, Attr()},
                                 {"depthwise", flag, false}});

const Op transposed_convolution =
    windowed("transposed_convolution", {2, 3}, decompose_transposed_convolution,
             {{"weight_layout", text, Attr()},
              {"groups", integer, 1},
              {"output_padding", integers, Dims{0}},
              {"output_size", integers, Attr()}});

const Op pool = windowed("pool", {1}, decompose_pool,
                         {{"kernel", integers},
                          {"ceil_mode", flag, false},
                          enum_attribute("reduce", kPoolReduces),
                          {"count_include_pad", flag, true},
                          {"p", real, 2.0},
                          enum_attribute("indices", kPeakIndices, Attr())},
                         Attr());

const Op stencil = windowed("stencil", {3}, decompose_stencil,
                            {enum_attribute("reduce", kStencilReduces, StencilReduce::sum),
                             enum_attribute("mode", kBoundaries, Boundary::constant),
                             {"offsets", integers, Attr()}});

const Op im2col = windowed("im2col", {1}, decompose_im2col, {{"kernel", integers}});
const Op col2im =
    windowed("col2im", {1}, decompose_col2im, {{"kernel", integers}, {"sizes", integers}});

}  // namespace alnico::ops
