#include "ops/random.h"

#include <cmath>
#include <numbers>

#include "core/philox.h"
#include "ir/builder.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/manipulation.h"
#include "ops/options.h"
#include "ops/reduction.h"
#include "ops/sorting.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;
using std::numbers::pi, std::numbers::sqrt2;

Types infer_bits(Call& call) {
  if (call[0].dtype() != DType::uint64)
    fail(ErrorKind::type, "expected a state of type uint64, got ", call[0].dtype());
  require_shape("a state", call[0], {3});
  return {{DType::uint32, call.attr("shape").dims()}, {DType::uint64, {3}}};
}

// Each 32-bit word is held in a uint64, which has room for its products.
Values decompose_bits(const Call& call) {
  const auto low_word = [](const Value& x) { return bitwise_and({x, UINT32_MAX}); };
  const auto high_word = [](const Value& x) { return bitwise_right_shift({x, 32}); };
  const auto counter_after = [&](const Value& steps) {
    const Value start = at_index(call[0], 0, 0), low = start + cast(steps, DType::uint64);
    return std::pair(low, at_index(call[0], 0, 1) + less({low, start}));
  };
  const Dims& shape = call.attr("shape").dims();
  const Dim count = product(shape), blocks = ceil_div(count, 4);
  const Value key = at_index(call[0], 0, 2);

  const auto [low, high] = counter_after(counting(blocks));
  Values words = {low_word(low), high_word(low), low_word(high), high_word(high)};
  for (uint64_t i = 0; i < kPhiloxRounds; ++i) {
    const auto mixed = [&](const Value& product, int side, const Value& key_word) {
      const Value round_key = low_word(key_word + i * kPhiloxKeySteps[side]);
      return bitwise_xor({bitwise_xor({high_word(product), words[2 * side + 1]}), round_key});
    };
    const Value a = words[0] * kPhiloxFactors[0], b = words[2] * kPhiloxFactors[1];
    words = {mixed(b, 0, key), low_word(b), mixed(a, 1, high_word(key)), low_word(a)};
  }
  const Value bits = flatten(cast(stack(words, {{"axis", 1}}), DType::uint32));
  const auto [next_low, next_high] = counter_after(blocks);
  return {with_shape(between(bits, 0, {}, count), shape), stack({next_low, next_high, key})};
}

// Draws from a state, which it advances, in the shape that a call asks for.
class Sampler {
 public:
  Sampler(Value state, Dims shape) : state_(std::move(state)), shape_(std::move(shape)) {}
  explicit Sampler(const Call& call) : state_(call[0]) {
    for (int i = 1; i < call.inputs.size(); ++i) shape_ = broadcast_shapes(shape_, call[i].shape());
    if (call.attr("shape").is_none()) return;
    const Dims parameters = std::exchange(shape_, call.attr("shape").dims());
    if (shapes_differ(broadcast_shapes(parameters, shape_), shape_))
      fail(ErrorKind::value, "parameters of shape ", parameters, " do not fit size ", shape_);
  }

  Value bits32() {
    Values drawn = emit({&random_bits, {state_}, {{"shape", shape_}}});
    state_ = drawn[1];
    return drawn[0];
  }

  Value bits64() {
    const Value high = bitwise_left_shift({cast(bits32(), DType::uint64), 32});
    return bitwise_or({high, bits32()});
  }

  // Evenly spaced floats from 0 up to 1, which is excluded. If `open`, so is 0.
  Value unit(DType type, bool open = false) {
    const int width = 8 * size_of(type), digits = type == DType::float32 ? 24 : 53;
    const int64_t step = int64_t{1} << (width - digits);
    const Value bits = width == 32 ? bits32() : bits64();
    Value steps = bitwise_and({bits, bitwise_invert({cast(step - 1, bits.dtype())})});
    if (open) steps = bitwise_or({steps, step});
    return cast(steps, type) * std::ldexp(1, -width);
  }

  // True with the given probability.
  Value chance(const Value& probability) {
    require_kind("a probability", probability.dtype(), kOrdered);
    const std::optional<double> given = number(probability);
    if (given && !(*given >= 0 && *given <= 1))
      fail(ErrorKind::value, "expected a probability from 0 to 1, got ", *given);
    const Value p = cast(probability, DType::float32);
    const Value hits = less({bits32(), cast(p * 0x1p32, DType::uint32)});
    return given && *given < 1 ? hits : bitwise_or({hits, less_equal({1, p})});
  }

  const Value& state() const { return state_; }
  Values results(const Value& values) const { return {spread_to(values, shape_), state_}; }

 private:
  Value state_;
  Dims shape_;
};

// The type of a result, and the one in which it is computed.
struct Floats {
  DType result, wide;

  explicit Floats(const Call& call) {
    require_kind("parameters", call.common_dtype(1), kOrdered);
    result = call.attr("dtype").is_none() ? promote_literal(call.common_dtype(1), DType::float32)
                                          : call.attr("dtype").dtype();
    require_kind("a result", result, kFloat);
    wide = promote(result, DType::float32);
  }
};

void require_ordered(const Call& call, bool strictly) {
  const std::optional<double> low = number(call[1]), high = number(call[2]);
  if (low && high && !(strictly ? *low < *high : *low <= *high))
    fail(ErrorKind::value, "expected 'low' below 'high', got ", *low, " and ", *high);
}

Values decompose_uniform(const Call& call) {
  require_ordered(call, false);
  const Floats types(call);
  Sampler sampler(call);
  const Value low = cast(call[1], types.wide), high = cast(call[2], types.wide);
  const Value values = cast(low + sampler.unit(types.wide) * (high - low), types.result);
  // Rounding can reach the bound that is excluded.
  return sampler.results(
      where({equal({values, cast(high, types.result)}), cast(low, types.result), values}));
}

Values decompose_integers(const Call& call) {
  const DType type = call.attr("dtype").is_none() ? DType::int64 : call.attr("dtype").dtype();
  require_kind("a result", type, kInteger);
  for (int i : {1, 2}) require_kind("bounds", call[i].dtype(), kInteger);
  // Bounds that are too large for a double to tell apart may look equal.
  require_ordered(call, std::abs(number(call[2]).value_or(0)) < 0x1p53);
  if (number(call[1])) cast(call[1], type);
  if (number(call[2]) && call[2].dtype() == DType::int64)
    cast(std::max(*call[2].tensor().data<int64_t>(), INT64_MIN + 1) - 1, type);

  const auto wrapped = [](const Value& x) { return cast(cast(x, x.dtype()), DType::uint64); };
  Sampler sampler(call);
  const Value low = wrapped(call[1]);
  return sampler.results(cast(low + remainder({sampler.bits64(), wrapped(call[2]) - low}), type));
}

Values decompose_bernoulli(const Call& call) {
  Sampler sampler(call);
  const Value hits = sampler.chance(call[1]);
  return sampler.results(call.attr("dtype").is_none() ? hits
                                                      : cast(hits, call.attr("dtype").dtype()));
}

Value rescaled(const Value& standard, const Call& call, const Floats& types) {
  if (const double deviation = number(call[2]).value_or(0); !(deviation >= 0))
    fail(ErrorKind::value, "the standard deviation must not be negative, got ", deviation);
  return cast(cast(call[1], types.wide) + standard * cast(call[2], types.wide), types.result);
}

enum class NormalMethod { box_muller, inverse_cdf };
constexpr EnumValue kNormalMethods[] = {{"box_muller", NormalMethod::box_muller},
                                        {"inverse_cdf", NormalMethod::inverse_cdf}};

Values decompose_normal(const Call& call) {
  const bool inverts = call.attr("method").as<NormalMethod>() == NormalMethod::inverse_cdf;
  const Floats types(call);
  Sampler sampler(call);
  const Value u = sampler.unit(types.wide, true);
  const Value standard = inverts ? normal_quantile({u})
                                 : sqrt({log({u}) * -2}) * cos({sampler.unit(types.wide) * 2 * pi});
  return sampler.results(rescaled(standard, call, types));
}

Values decompose_truncated_normal(const Call& call) {
  const double lower = call.attr("lower").real(), upper = call.attr("upper").real();
  if (!(lower < upper))
    fail(ErrorKind::value, "expected 'lower' below 'upper', got ", lower, " and ", upper);
  // Probabilities are precise near 0 and not near 1, so a range in the upper tail is mirrored.
  const double side = lower > -upper ? -1 : 1;
  const auto probability = [&](double bound) { return std::erfc(-side * bound / sqrt2) / 2; };
  const double first = probability(lower), last = probability(upper);

  const Floats types(call);
  const DType type = std::max(first, last) < 1e-20 ? DType::float64 : types.wide;
  Sampler sampler(call);
  const Value standard = normal_quantile({sampler.unit(type, true) * (last - first) + first});
  return sampler.results(
      rescaled(cast(clip({standard * side, lower, upper}), types.wide), call, types));
}

Values decompose_dropout(const Call& call) {
  const Value& x = call[1];
  require_kind("a tensor", x.dtype(), kInexact);
  require_rank("a rate", call[2], 0, 0);
  Sampler sampler(call[0], x.shape());
  const Value dropped = sampler.chance(call[2]);
  const Value kept = 1 - cast(call[2], promote(x.dtype(), DType::float32));
  const Value scale = 1 / where({equal({kept, 0}), 1, kept});
  return sampler.results(where({dropped, 0, cast(x * scale, x.dtype())}));
}

Values decompose_permutation(const Call& call) {
  Sampler sampler(call[0], {call.attr("count").dim()});
  return sampler.results(argsort({sampler.bits64()}));
}

// The largest logit after adding Gumbel noise.
Values decompose_categorical(const Call& call) {
  require_kind("logits", call[1].dtype(), kReal);
  require_rank("logits", call[1], 1);
  const Value logits = at_least_float32(call[1]);
  const Dims shape = call.attr("shape").is_none()
                         ? logits.shape()
                         : joined(call.attr("shape").dims(), {logits.size(-1)});
  Sampler sampler(call[0], shape);
  const Value noise = -log({-log({sampler.unit(logits.dtype(), true)})});
  return {argmax({spread_to(logits, shape) + noise}, {{"axis", -1}}), sampler.state()};
}

Values decompose_split_state(const Call& call) {
  Sampler sampler(call[0], {call.attr("count").dim(), 1});
  const Value states = pad({sampler.bits64(), 0}, {{"before", Dims{0, 2}}, {"after", Dims{0, 0}}});
  return {states, sampler.state()};
}

OpRecord on_state(std::string_view name, int parameters, Values (*decompose)(const Call&),
                  std::vector<AttrSpec> attributes) {
  return {.name = name,
          .inputs = {1 + parameters},
          .attributes = std::move(attributes),
          .decompose = decompose,
          .fuses = true,
          .is_public = true};
}

OpRecord distribution(std::string_view name, int parameters, Values (*decompose)(const Call&),
                      std::vector<AttrSpec> attributes = {}) {
  attributes.push_back({"shape", integers, Attr()});
  attributes.push_back({"dtype", dtype, Attr()});
  return on_state(name, parameters, decompose, std::move(attributes));
}

}  // namespace

const Op random_bits({
    .name = "random_bits",
    .inputs = {1},
    .attributes = {{"shape", integers}},
    .infer = infer_bits,
    .decompose = decompose_bits,
    .is_public = true,
});

const Op random_uniform = distribution("random_uniform", 2, decompose_uniform);
const Op random_integers = distribution("random_integers", 2, decompose_integers);
const Op random_bernoulli = distribution("random_bernoulli", 1, decompose_bernoulli);
const Op random_normal =
    distribution("random_normal", 2, decompose_normal,
                 {enum_attribute("method", kNormalMethods, NormalMethod::box_muller)});
const Op random_truncated_normal =
    distribution("random_truncated_normal", 2, decompose_truncated_normal,
                 {{"lower", real, -2.0}, {"upper", real, 2.0}});

const Op random_permutation =
    on_state("random_permutation", 0, decompose_permutation, {{"count", integer}});
const Op random_categorical =
    on_state("random_categorical", 1, decompose_categorical, {{"shape", integers, Attr()}});
const Op random_split = on_state("random_split", 0, decompose_split_state, {{"count", integer}});

const Op dropout({.name = "dropout",
                  .inputs = {3},
                  .decompose = decompose_dropout,
                  .fuses = true,
                  .is_public = true});

const Op normal_quantile({
    .name = "normal_quantile",
    .inputs = {1},
    .infer = infer_elementwise<kFloat>,
    .gradient = [](const Backward& call) -> Values {
      return {call.cotangent() * std::sqrt(2 * pi) * exp({square({call.result()}) / 2})};
    },
    .elementwise = true,
    .is_public = true,
});

}  // namespace alnico::ops
