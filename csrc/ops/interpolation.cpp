#include "ops/interpolation.h"

#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/manipulation.h"
#include "ops/options.h"
#include "ops/reduction.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

constexpr EnumValue kModes[] = {
    {"nearest", ResampleMode::nearest}, {"linear", ResampleMode::linear},
    {"bilinear", ResampleMode::linear}, {"trilinear", ResampleMode::linear},
    {"cubic", ResampleMode::cubic},     {"bicubic", ResampleMode::cubic}};
constexpr EnumValue kRoundings[] = {
    {"half_up", Rounding::half_up},     {"half_down", Rounding::half_down},
    {"half_even", Rounding::half_even}, {"half_odd", Rounding::half_odd},
    {"floor", Rounding::floor},         {"ceil", Rounding::ceil}};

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

}  // namespace

Interpolation::Interpolation(const Attrs& attrs)
    : mode_(attrs["mode"].as<ResampleMode>()),
      rounding_(attrs["rounding"].as<Rounding>()),
      cubic_a_(attrs["cubic_a"].real()) {}

std::vector<AttrSpec> Interpolation::with_attributes(std::vector<AttrSpec> more) {
  more.insert(more.end(), {enum_attribute("mode", kModes, ResampleMode::linear),
                           enum_attribute("rounding", kRoundings, Rounding::half_up),
                           {"cubic_a", real, -0.75}});
  return more;
}

DType Interpolation::dtype(DType pixels) const {
  return mode_ == ResampleMode::nearest ? pixels : promote_literal(pixels, DType::float32);
}

Taps Interpolation::taps(Value source) const {
  source = clip({source, -0x1p60, 0x1p60});
  if (mode_ == ResampleMode::nearest) return {{cast(rounded(source), DType::int64), {}}};
  const Value whole = floor({source}), t = source - whole, left = cast(whole, DType::int64);
  if (mode_ == ResampleMode::linear) return {{left, 1 - t}, {left + 1, t}};
  return {{left - 1, cubic_far(t + 1)},
          {left, cubic_near(t)},
          {left + 1, cubic_near(1 - t)},
          {left + 2, cubic_far(2 - t)}};
}

Value Interpolation::weight_at(const Value& distance) const {
  if (mode_ == ResampleMode::linear) return maximum({1 - distance, 0});
  return where({less_equal({distance, 1}), cubic_near(distance),
                where({less({distance, 2}), cubic_far(distance), 0})});
}

Value Interpolation::with_exact_ties(const Value& source) const {
  constexpr double kTolerance = 1e-6;  // ONNX Runtime's.
  if (mode_ != ResampleMode::nearest) return source;
  const Value tie = floor({source}) + 0.5;
  return where({less_equal({abs({source - tie}), kTolerance}), tie, source});
}

Value Interpolation::cubic_near(const Value& d) const {
  return (d * (cubic_a_ + 2) - (cubic_a_ + 3)) * d * d + 1;
}

Value Interpolation::cubic_far(const Value& d) const {
  return (((d - 5) * d + 8) * d - 4) * cubic_a_;
}

Value Interpolation::rounded(const Value& x) const {
  if (rounding_ == Rounding::floor) return floor({x});
  if (rounding_ == Rounding::ceil) return ceil({x});
  const Value even = round({x});
  if (rounding_ == Rounding::half_even) return even;
  const Value at_tie = rounding_ == Rounding::half_up     ? x + 0.5
                       : rounding_ == Rounding::half_down ? x - 0.5
                                                          : x * 2 - even;
  return where({equal({abs({x - even}), 0.5}), at_tie, even});
}

Value source_positions(const Value& i, const Dim& old_size, const Dim& new_size,
                       Alignment alignment, const Value& scale) {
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

const Op blend({
    .name = "blend",
    .inputs = {3},
    .attributes = {{"axis", integer}},
    .infer = infer_blend,
    .decompose = decompose_blend,
    .is_public = true,
});

}  // namespace alnico::ops
