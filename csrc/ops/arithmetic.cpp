#include "ops/arithmetic.h"

#include <cmath>

#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/matrices.h"
#include "ops/reduction.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

template <Kinds kinds>
OpRecord pointwise(std::string_view name, int arity, Values (*decompose)(const Call&)) {
  return {.name = name,
          .inputs = {arity},
          .infer = infer_elementwise<kinds>,
          .decompose = decompose,
          .elementwise = true,
          .is_public = true};
}

// Adding a half before truncating would round up the float just below a half.
Values decompose_round_half_away(const Call& call) {
  const Value& x = call[0];
  if (is_kind(x.dtype(), kInteger)) return {copy({x})};
  const Value whole = trunc({x});
  return {where({less_equal({0.5, abs({x - whole})}), whole + sign({x}), whole})};
}

Values decompose_fmod(const Call& call) {
  const Value &a = call[0], &b = call[1];
  if (is_kind(a.dtype(), kFloat)) {
    const Value rest = remainder({abs({a}), abs({b})});
    return {where({equal({a, 0}), a * (rest + 1), where({less({a, 0}), -rest, rest})})};
  }
  const Value rest = remainder({a, b});
  const Value overshoots = bitwise_and({not_equal({rest, 0}), less({bitwise_xor({a, b}), 0})});
  return {where({overshoots, rest - b, rest})};
}

// The inner choice keeps NaN out of the gradient.
Values decompose_divide_no_nan(const Call& call) {
  const Value is_zero = equal({call[1], 0});
  return {where({is_zero, 0, call[0] / where({is_zero, 1, call[1]})})};
}

template <const Op& extreme>
Values skip_nan(const Call& call) {
  const auto unless_nan = [](const Value& x, const Value& other) {
    return where({isnan({x}), other, x});
  };
  return {extreme({unless_nan(call[0], call[1]), unless_nan(call[1], call[0])})};
}

template <bool largest>
OpRecord nan_extreme(std::string_view name) {
  const auto decompose = [](const Call& call) -> Values {
    const Op& extreme = largest ? max : min;
    if (!is_kind(call[0].dtype(), kFloat)) return {extreme({call[0]}, call.attrs)};
    const Value missing = isnan({call[0]});
    const Value numbers = where({missing, largest ? -HUGE_VAL : HUGE_VAL, call[0]});
    return {where({all({missing}, call.attrs), NAN, extreme({numbers}, call.attrs)})};
  };
  return {.name = name,
          .inputs = {1},
          .attributes = {{"axes", integers, Attr()}, {"keepdims", flag, false}},
          .decompose = decompose,
          .fuses = true,
          .is_public = true};
}

template <const Op& extreme>
OpRecord nan_position(std::string_view name) {
  const auto decompose = [](const Call& call) -> Values {
    const Value best = reduce_keeping(extreme, call[0], call.attr("axis"));
    return {argmax({equal({call[0], best})}, call.attrs)};
  };
  return {.name = name,
          .inputs = {1},
          .attributes = {{"axis", integer, Attr()}, {"keepdims", flag, false}},
          .decompose = decompose,
          .fuses = true,
          .is_public = true};
}

Value as_unsigned(const Value& x) {
  const int width = std::countr_zero<unsigned>(size_of(x.dtype()));
  return cast(x, static_cast<DType>(static_cast<int>(DType::uint8) + width));
}

// Adds up neighbouring fields of 1, 2 and 4 bits, and then all bytes with one multiplication.
Values decompose_bitwise_count(const Call& call) {
  Value x = as_unsigned(abs({call[0]}));
  const int bits = 8 * size_of(x.dtype());
  const auto in_each_byte = [&](uint64_t byte) {
    const uint64_t word = byte * (UINT64_MAX / 0xff) >> (64 - bits);
    return Value::literal(DType::uint64, &word);
  };
  for (const auto& [shift, byte] : {std::pair(1, 0x55), {2, 0x33}, {4, 0x0f}}) {
    const Value mask = in_each_byte(byte);
    x = bitwise_and({x, mask}) + bitwise_and({bitwise_right_shift({x, shift}), mask});
  }
  return {cast(bitwise_right_shift({x * in_each_byte(1), bits - 8}), DType::uint8)};
}

Types infer_hamming_distance(Call& call) {
  call.promote(kIntegral);
  for (const Value& rows : call.inputs) require_rank("rows", rows, 2);
  if (surely_differ(call[0].size(-1), call[1].size(-1))) {
    fail(ErrorKind::value, "expected rows of one length, got shapes ", call[0].shape(), " and ",
         call[1].shape());
  }
  require_kind("a result", call.attr("dtype").dtype(), kReal);
  Dims columns = call[1].shape();
  std::swap(columns[columns.size() - 2], columns.back());
  return {{call.attr("dtype").dtype(), matmul_shape(call[0].shape(), columns)}};
}

Values decompose_hamming_distance(const Call& call) {
  const Value differences = bitwise_xor({with_axes(call[0], {-2}), with_axes(call[1], {-3})});
  const Value counts = cast(bitwise_count({as_unsigned(differences)}), DType::int64);
  return {cast(sum({counts}, {{"axes", -1}}), call.attr("dtype").dtype())};
}

Types infer_bitcast(Call& call) {
  Type result{call.attr("dtype").dtype(), call[0].shape()};
  require_kind("a result", result.dtype, kNumeric);
  const int from = size_of(call[0].dtype()), to = size_of(result.dtype);
  if (from == to) return {result};
  if (result.rank() == 0 || surely_differ(result.shape.back() * from % to, 0)) {
    fail(ErrorKind::value, "the last axis of ", call[0].type(), " holds no whole number of ",
         result.dtype);
  }
  result.shape.back() = floor_div(result.shape.back() * from, to);
  return {result};
}

}  // namespace

const Op exp2 =
    pointwise<kInexact>("exp2", 1, [](const Call& call) -> Values { return {pow({2, call[0]})}; });
const Op exp10 = pointwise<kInexact>(
    "exp10", 1, [](const Call& call) -> Values { return {pow({10, call[0]})}; });
const Op rsqrt = pointwise<kInexact>(
    "rsqrt", 1, [](const Call& call) -> Values { return {1 / sqrt({call[0]})}; });
const Op round_half_away = pointwise<kReal>("round_half_away", 1, decompose_round_half_away);
const Op fmod = pointwise<kReal>("fmod", 2, decompose_fmod);
const Op divide_no_nan = pointwise<kInexact>("divide_no_nan", 2, decompose_divide_no_nan);

const Op fmax = pointwise<kOrdered>("fmax", 2, skip_nan<maximum>);
const Op fmin = pointwise<kOrdered>("fmin", 2, skip_nan<minimum>);
const Op nanmax = nan_extreme<true>("nanmax");
const Op nanmin = nan_extreme<false>("nanmin");
const Op nanargmax = nan_position<nanmax>("nanargmax");
const Op nanargmin = nan_position<nanmin>("nanargmin");

const Op bitwise_count({
    .name = "bitwise_count",
    .inputs = {1},
    .infer =
        [](Call& call) {
          call.promote(kIntegral);
          return broadcast_result(call, DType::uint8);
        },
    .decompose = decompose_bitwise_count,
    .elementwise = true,
    .is_public = true,
});

const Op hamming_distance({
    .name = "hamming_distance",
    .inputs = {2},
    .attributes = {{"dtype", dtype, DType::int64}},
    .infer = infer_hamming_distance,
    .decompose = decompose_hamming_distance,
    .is_public = true,
});

const Op bitcast({
    .name = "bitcast",
    .inputs = {1},
    .attributes = {{"dtype", dtype}},
    .infer = infer_bitcast,
    .is_public = true,
});

const Op inv({
    .name = "inv",
    .inputs = {1},
    .infer = [](Call& call) -> Types { return {{promote_square(call), call[0].shape()}}; },
    .gradient = [](const Backward& b) -> Values {
      return {-mm(adjoint(b.result()), b.cotangent(), adjoint(b.result()))};
    },
    .is_public = true,
});

}  // namespace alnico::ops
