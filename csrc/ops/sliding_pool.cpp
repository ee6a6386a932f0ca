// Pooling in any layout, and the positions of its maxima.
#include <cmath>

#include "ops/arrange.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/options.h"
#include "ops/reduction.h"
#include "ops/sliding.h"
#include "ops/window_placement.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

// The number of the first cell of each window that holds its maximum, or -1 if all is padding.
Value peak_positions(const Value& x, const Value& peaks, const WindowPlacement& placement,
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
Value renumbered(const Value& positions, const Value& x, const WindowPlacement& placement,
                 Shape axes, int count, bool is_local) {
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
Value pool_powers(const Value& x, const WindowPlacement& placement, double p, bool ceil_mode) {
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
  const WindowPlacement placement(call.attrs, per_axis(call.attrs, "kernel", rank, 1),
                                  spatial_sizes(x));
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

}  // namespace

const Op pool = windowed("pool", {1}, decompose_pool,
                         {{"kernel", integers},
                          {"ceil_mode", flag, false},
                          enum_attribute("reduce", kPoolReduces),
                          {"count_include_pad", flag, true},
                          {"p", real, 2.0},
                          enum_attribute("indices", kPeakIndices, Attr())},
                         Attr());

}  // namespace alnico::ops
