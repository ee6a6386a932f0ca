#include "ops/blocks.h"

#include "ops/arrange.h"
#include "ops/manipulation.h"
#include "ops/options.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

constexpr int64_t kMostSections = 1 << 20;

// The bounds between the parts of an axis.
Dims cuts_of(const Attrs& attrs, const Dim& size) {
  const Attr &sections = attrs["sections"], &sizes = attrs["sizes"];
  if (sections.is_none() + sizes.is_none() + attrs["cuts"].is_none() != 2)
    fail(ErrorKind::type, "expected one of 'sections', 'cuts' and 'sizes'");
  if (!attrs["cuts"].is_none()) return attrs["cuts"].dims();

  Dims cuts;
  if (sections.is_none()) {
    Dim total;
    for (const Dim& part : per_axis(attrs, "sizes", sizes.dims().size(), 0))
      cuts.push_back(total = total + part);
    if (cuts.empty() || surely_differ(total, size))
      fail(ErrorKind::value, "parts of sizes ", sizes.dims(), " do not add up to ", size);
    cuts.pop_back();
    return cuts;
  }
  const int64_t count = sections.integer();
  if (count < 1 || count > kMostSections)
    fail(ErrorKind::value, "expected 1 to ", kMostSections, " sections, got ", count);
  if (!attrs["uneven"].flag() && surely_differ(size % count, 0))
    fail(ErrorKind::value, "cannot split an axis of size ", size, " into ", count, " equal parts");
  const Dim longer = attrs["uneven"].flag() ? size % count : 0;
  for (int64_t i = 1; i < count; ++i)
    cuts.push_back(floor_div(size, count) * i + alnico::min(longer, i));
  return cuts;
}

Values decompose_split(const Call& call) {
  Value x = call[0];
  const int axis = normalize_axis(call.attr("axis").integer(), x.rank());
  const Dims cuts = cuts_of(call.attrs, x.size(axis));
  if (!x.size(axis).known() && call.attr("cuts").is_none() && !call.attr("uneven").flag()) {
    Dims shape = x.shape();
    const Dim last = call.attr("sizes").is_none() ? floor_div(shape[axis], cuts.size() + 1)
                                                  : call.attr("sizes").dims().back();
    shape[axis] = (cuts.empty() ? 0 : cuts.back()) + last;
    x = expecting(x, shape);
  }
  Values parts;
  for (int i = 0; i <= cuts.size(); ++i)
    parts.push_back(
        between(x, axis, i > 0 ? cuts[i - 1] : Attr(), i < cuts.size() ? cuts[i] : Attr()));
  return parts;
}

Values decompose_interleave(const Call& call) {
  Dims shape;
  for (const Value& x : call.inputs) shape = broadcast_shapes(shape, x.shape());
  const int axis = normalize_axis(call.attr("axis").integer(), shape.size());
  Values parts;
  for (const Value& x : call.inputs)
    parts.push_back(spread_to(cast(x, call.common_dtype()), shape));
  shape[axis] = shape[axis] * parts.size();
  return {with_shape(stack(parts, {{"axis", axis + 1}}), shape)};
}

// The two forms of a tensor, each also with the factors of its axes as axes of their own.
struct Blocks {
  Dims spatial, packed;
  Dims factored;  // The spatial form, with each spatial axis as a count of blocks and a block.
  Shape order;    // The order of those axes in the packed form.

  Blocks(const Call& call, bool is_packed) : spatial(call[0].shape()), packed(spatial) {
    const int rank = call[0].rank(), target = normalize_axis(call.attr("axis").integer(), rank);
    const Shape axes = normalize_axes(call.attr("axes"), rank);
    if (axes.contains(target)) fail(ErrorKind::value, "axis ", target, " is among the axes ", axes);
    const Dims block = per_axis(call.attrs, "block", axes.size(), 1);
    const auto relate = [&](Dim& large, Dim& small, const Dim& factor, bool shrinks) {
      if (shrinks && surely_differ(large % factor, 0))
        fail(ErrorKind::value, "blocks of size ", block, " do not divide shape ", call[0].shape());
      shrinks ? small = floor_div(large, factor) : large = small * factor;
    };
    for (int i = 0; i < axes.size(); ++i)
      relate(spatial[axes[i]], packed[axes[i]], block[i], !is_packed);
    relate(packed[target], spatial[target], product(block), is_packed);

    Shape within(axes.size());
    for (int axis = 0; axis < rank; ++axis) {
      order.push_back(factored.size());
      factored.push_back(axis == target ? spatial[axis] : packed[axis]);
      if (const int i = std::ranges::find(axes, axis) - axes.begin(); i < axes.size()) {
        within[i] = factored.size();
        factored.push_back(block[i]);
      }
    }
    for (int i = 0; i < axes.size(); ++i)
      order.insert(target + call.attr("pixel_shuffle").flag() + i, within[i]);
  }
};

template <bool unpacks>
OpRecord block_move(std::string_view name) {
  const auto infer = [](Call& call) -> Types {
    const Blocks blocks(call, unpacks);
    return {{call[0].dtype(), unpacks ? blocks.spatial : blocks.packed}};
  };
  const auto decompose = [](const Call& call) -> Values {
    const Blocks blocks(call, unpacks);
    const Value factors =
        with_shape(call[0], unpacks ? select(blocks.factored, blocks.order) : blocks.factored);
    const Value moved = in_order(factors, unpacks ? inverse_order(blocks.order) : blocks.order);
    return {with_shape(copy({moved}), unpacks ? blocks.spatial : blocks.packed)};
  };
  return {.name = name,
          .inputs = {1},
          .attributes = {{"axes", integers},
                         {"block", integers},
                         {"axis", integer},
                         {"pixel_shuffle", flag, false}},
          .infer = infer,
          .decompose = decompose,
          .is_public = true};
}

}  // namespace

const Op split({
    .name = "split",
    .inputs = {1},
    .attributes = {{"axis", integer, 0},
                   {"sections", integer, Attr()},
                   {"uneven", flag, false},
                   {"cuts", integers, Attr()},
                   {"sizes", integers, Attr()}},
    .decompose = decompose_split,
    .is_public = true,
});

const Op concat_interleaved({
    .name = "concat_interleaved",
    .inputs = {1, Op::kAnyCount},
    .attributes = {{"axis", integer, 0}},
    .decompose = decompose_interleave,
    .is_public = true,
});

const Op space_to_axis = block_move<false>("space_to_axis");
const Op axis_to_space = block_move<true>("axis_to_space");

}  // namespace alnico::ops
