#include "ops/window_placement.h"

#include "ops/arrange.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/options.h"
#include "ops/padding.h"
#include "ops/reduction.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

constexpr EnumValue kPaddings[] = {{"explicit", Padding::explicit_},
                                   {"valid", Padding::valid},
                                   {"same", Padding::same},
                                   {"same_lower", Padding::same_lower}};

}  // namespace

OpRecord windowed(std::string_view name, OpRecord::Arity inputs, Values (*decompose)(const Call&),
                  std::vector<AttrSpec> more, Attr strides) {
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

int spatial_rank(const Attrs& attrs) {
  const int64_t rank = attrs["rank"].integer();
  if (rank < 1 || rank > 4) fail(ErrorKind::value, "expected 1 to 4 spatial axes, got ", rank);
  return rank;
}

WindowPlacement::WindowPlacement(const Attrs& attrs, const Dims& window, const Dims& sizes)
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

Dim WindowPlacement::reach(int axis, const Dim& count) const {
  return (count - 1) * strides[axis] + (kernel[axis] - 1) * dilations[axis] + 1;
}

Attrs WindowPlacement::with(Attrs more) const {
  more.set("strides", strides);
  more.set("dilations", dilations);
  more.set("pads", joined(before, after));
  return more;
}

Value WindowPlacement::cells(const Value& x, const Value& fill, bool ceil_mode) const {
  return sliding_windows({x, fill}, with({{"kernel", kernel}, {"ceil_mode", ceil_mode}}));
}

Value WindowPlacement::take_padding(Value x, const Attrs& attrs, const Value& constant,
                                    const Attr& mode) {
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

Value as_planes(const Value& x, int rank) {
  require_rank("an input", x, rank);
  const int first = x.rank() - rank;
  return with_shape(
      x, joined({product(x.shape().slice(0, first)), 1}, x.shape().slice(first, x.rank())));
}

Value from_planes(const Value& y, const Value& x) {
  return with_shape(y, joined(x.shape().slice(0, x.rank() - y.rank() + 2), spatial_sizes(y)));
}

Value numbered(const Dims& sizes) {
  return with_shape(counting(product(sizes)), joined({1, 1}, sizes));
}

}  // namespace alnico::ops
