#include "ops/elementwise.h"

#include <cmath>

#include "backends/metal/converter.h"
#include "ir/builtin.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"

namespace alnico::metal {
namespace {

using T = const Term&;

template <class Function>
Converter map(Kinds kinds, Function function) {
  const auto lower = [function](const Site& site) -> Terms {
    if constexpr (std::is_invocable_v<Function, T>) {
      return {function(site[0])};
    } else {
      return {function(site[0], site[1])};
    }
  };
  return {.lower = lower, .kinds = kinds};
}

// For what gives the same in a half type as it does by way of float32.
template <class Function>
Converter exact(Kinds kinds, Function function) {
  Converter converter = map(kinds, function);
  converter.takes_halves = true;
  return converter;
}

// MPSGraph aborts when it rounds an integer.
template <class Function>
Converter rounding(Function function) {
  return map(kNumeric, [function](T x) {
    return x.is(kInteger) ? x : by_parts({x}, [&](const Terms& p) { return function(p[0]); });
  });
}

Term bits(T x) { return bitcast(x, is_half(x.dtype) ? DType::int16 : DType::int32); }
int64_t magnitude_mask(T x) { return is_half(x.dtype) ? INT16_MAX : INT32_MAX; }

Term abs(T x) { return x.is(kSigned) || x.is(kFloat) ? ALNICO_UNARY(absolute)(x) : x; }
Term is_inf(T x) { return equal(abs(x), HUGE_VAL); }

Term copysign(T x, T y) {
  return bitcast((bits(x) & magnitude_mask(x)) | (bits(y) & ~magnitude_mask(y)), x.dtype);
}

Term nextafter(T x, T y) {
  const Term moved = where(equal(x < y, bits(x) >= 0), bits(x) + 1, bits(x) - 1);
  const Term least = (bits(y) & ~magnitude_mask(y)) | 1;
  const Term next = bitcast(where(equal(bits(x) & magnitude_mask(x), 0), least, moved), x.dtype);
  return where(is_nan(x) | is_nan(y), NAN, where(equal(x, y), y, next));
}

Term hypot(T x, T y) {
  const Term large = maximum(abs(x), abs(y)), ratio = minimum(abs(x), abs(y)) / large;
  const Term length = large * ALNICO_UNARY(squareRoot)(1 + ratio * ratio);
  return where(is_inf(x) | is_inf(y), HUGE_VAL, where(equal(large, 0), 0, length));
}

// Smith's method, which keeps the products in range.
Term divide(T a, T b) {
  if (!a.is(kComplex)) return a / b;
  const Term turns = abs(real(b)) < abs(imag(b)), is_zero = equal(b, 0);
  const Term x = where(turns, imag(a), real(a)), y = where(turns, -real(a), imag(a));
  const Term c = where(turns, imag(b), real(b)), d = where(turns, -real(b), imag(b));
  const Term ratio = d / c, size = c + d * ratio;
  return complex(where(is_zero, x / abs(c), (x + y * ratio) / size),
                 where(is_zero, y / abs(c), (y - x * ratio) / size));
}

// Python's divmod, for floats. MPSGraph's remainder is certain only for finite, positive operands.
std::pair<Term, Term> divide_down(T a, T b) {
  const Term is_plain = (abs(a) < HUGE_VAL) & (abs(b) < HUGE_VAL) & not_equal(b, 0);
  const Term rest = where(is_plain, copysign(ALNICO_BINARY(modulo)(abs(a), abs(b)), a),
                          where(is_inf(b) & (abs(a) < HUGE_VAL), a, NAN));
  const Term is_short = not_equal(rest, 0) & ((rest < 0) ^ (b < 0));
  const Term quotient =
      where(is_plain, ALNICO_UNARY(rint)((a - rest) / b) - cast(is_short, a.dtype),
            ALNICO_UNARY(floor)(a / b));
  return {where(equal(quotient, 0), copysign(quotient, a / b), quotient),
          where(equal(rest, 0), copysign(rest, b), where(is_short, rest + b, rest))};
}

// MPSGraph has neither function. Near 0, where the plain formulas cancel, these sum a series.
Term expm1(T x) {
  Term series = 1 + x / 9;
  for (int n = 8; n > 1; --n) series = 1 + x / n * series;
  return where(abs(x) < 0.5, x * series, ALNICO_UNARY(exponent)(x) - 1);
}

Term log1p(T x) {
  const Term half = 1 + x * 0.5, square = x * x / (4 * half * half);  // For 2 atanh(x / (2 + x)).
  Term series = 1.0 / 13 + square / 15;
  for (int n = 11; n > 0; n -= 2) series = 1.0 / n + square * series;
  return where(abs(x) < 0.5, x / half * series, ALNICO_UNARY(logarithm)(1 + x));
}

enum class Direction { left, right };

Term native_shift(Direction direction, T x, T count) {
  return direction == Direction::left ? ALNICO_BINARY(bitwiseLeftShift)(x, count)
                                      : ALNICO_BINARY(bitwiseRightShift)(x, count);
}

// MPSGraph cannot shift 64 bits. Bits leave the source word, and enter the target word.
Term shift_words(Direction direction, T x, T count) {
  const auto shift = [&](T word, T bits) { return native_shift(direction, word, bits); };
  const int source_index = direction == Direction::left ? 0 : 1;
  const Term words = to_words(x), bits = cast(count, DType::uint32), within = bits & 31;
  const Term source = reshape(slice(words, 1, source_index, 1), x.shape);
  const Term target = reshape(slice(words, 1, 1 - source_index, 1), x.shape);

  const Direction back = direction == Direction::left ? Direction::right : Direction::left;
  const Term carried = where(equal(within, 0), 0, native_shift(back, source, (32 - within) & 31));
  const Term moved = shift(source, within), is_far = bits >= 32;
  const auto column = [](T word) { return reshape(word, {word.size(), 1}); };
  Terms results(2);
  results[source_index] = column(where(is_far, 0, moved));
  results[1 - source_index] = column(where(is_far, moved, shift(target, within) | carried));
  return from_words(concat(results, 1), x.dtype, moved.shape);
}

// What MPSGraph does with a count beyond the width, or with a sign, is not documented.
Term shifted(Direction direction, T x, T count) {
  const Term fits = (count >= 0) & (count < 8 * size_of(x.dtype));
  const auto shift = size_of(x.dtype) == 8 ? shift_words : native_shift;
  return where(fits, shift(direction, x, where(fits, count, 0)), 0);
}

Term shift_left(T x, T count) { return shifted(Direction::left, x, count); }

Term shift_right(T x, T count) {
  if (x.is(kUnsigned)) return shifted(Direction::right, x, count);
  const Term y = shifted(Direction::right, where(x < 0, ~x, x), count);
  return where(x < 0, ~y, y);
}

// Floats saturate in integer types, and NaN becomes 0.
Term convert(T x, DType dtype) {
  if (x.dtype == dtype || dtype == DType::bool_) return cast(x, dtype);
  if (is_half(x.dtype)) return convert(cast(x, DType::float32), dtype);
  if (is_kind(dtype, kComplex)) return complex(x, scalar(x.graph, DType::float32, 0));
  if (!x.is(kFloat) || !is_kind(dtype, kInteger)) return cast(x, dtype);
  const Tensor lowest = alnico::cast(-HUGE_VAL, dtype).tensor(),
               highest = alnico::cast(HUGE_VAL, dtype).tensor();
  const Term is_low = x <= lowest.item(), is_high = x >= highest.item();
  const Term inside = cast(where(is_low | is_high | is_nan(x), 0, x), dtype);
  return where(is_high, constant(x.graph, highest),
               where(is_low, constant(x.graph, lowest), inside));
}

Terms lower_bitcast(const Site& site) {
  const Term& x = site[0];
  const DType dtype = site.results[0].dtype;
  return {bitcast(reshape(x.is(kBool) ? cast(x, DType::uint8) : x, {x.size()}), dtype)};
}

std::string_view refuse_bitcast(const Call& call, const Types& results) {
  const bool is_complex = is_kind(call[0].dtype(), kComplex) || is_kind(results[0].dtype, kComplex);
  return is_complex ? "MPSGraph does not say how complex numbers lie" : "";
}

const Registration elementwise_operations = {
    {ops::add, exact(kAnyKind, [](T a, T b) { return a + b; })},
    {ops::subtract, exact(kAnyKind, [](T a, T b) { return a - b; })},
    {ops::multiply, exact(kAnyKind, [](T a, T b) { return a * b; })},
    {ops::divide, map(kInexact, divide)},
    // MPSGraph may pass these through floats, so integers are left to the CPU.
    {ops::floor_divide, map(kFloat, [](T a, T b) { return divide_down(a, b).first; })},
    {ops::remainder, map(kFloat, [](T a, T b) { return divide_down(a, b).second; })},
    {ops::pow, map(kFloat, ALNICO_BINARY(power))},
    {ops::maximum, exact(kOrdered, maximum)},
    {ops::minimum, exact(kOrdered, minimum)},
    {ops::equal, exact(kAnyKind, equal)},
    {ops::not_equal, exact(kAnyKind, not_equal)},
    {ops::less, exact(kOrdered, [](T a, T b) { return a < b; })},
    {ops::less_equal, exact(kOrdered, [](T a, T b) { return a <= b; })},
    {ops::bitwise_and, map(kIntegral, [](T a, T b) { return a & b; })},
    {ops::bitwise_or, map(kIntegral, [](T a, T b) { return a | b; })},
    {ops::bitwise_xor, map(kIntegral, [](T a, T b) { return a ^ b; })},
    {ops::bitwise_invert, map(kIntegral, [](T x) { return ~x; })},
    {ops::bitwise_left_shift, map(kInteger, shift_left)},
    {ops::bitwise_right_shift, map(kInteger, shift_right)},
    {ops::negative, exact(kNumeric, [](T x) { return -x; })},
    {ops::abs,
     exact(kAnyKind, [](T x) { return x.is(kComplex) ? hypot(real(x), imag(x)) : abs(x); })},
    {ops::floor, rounding(ALNICO_UNARY(floor))},
    {ops::ceil, rounding(ALNICO_UNARY(ceil))},
    {ops::round, rounding(ALNICO_UNARY(rint))},  // MPSGraph's round sends ties away from zero.
    {ops::trunc, rounding(ALNICO_UNARY(truncate))},
    {ops::isnan, exact(kAnyKind, is_nan)},
    {ops::sqrt, map(kFloat, ALNICO_UNARY(squareRoot))},
    {ops::exp, map(kFloat, ALNICO_UNARY(exponent))},
    {ops::expm1, map(kFloat, expm1)},
    {ops::log, map(kFloat, ALNICO_UNARY(logarithm))},
    {ops::log1p, map(kFloat, log1p)},
    {ops::log2, map(kFloat, ALNICO_UNARY(logarithmBase2))},
    {ops::log10, map(kFloat, ALNICO_UNARY(logarithmBase10))},
    {ops::sin, map(kFloat, ALNICO_UNARY(sin))},
    {ops::cos, map(kFloat, ALNICO_UNARY(cos))},
    {ops::tan, map(kFloat, ALNICO_UNARY(tan))},
    {ops::asin, map(kFloat, ALNICO_UNARY(asin))},
    {ops::acos, map(kFloat, ALNICO_UNARY(acos))},
    {ops::atan, map(kFloat, ALNICO_UNARY(atan))},
    {ops::sinh, map(kFloat, ALNICO_UNARY(sinh))},
    {ops::cosh, map(kFloat, ALNICO_UNARY(cosh))},
    {ops::tanh, map(kFloat, ALNICO_UNARY(tanh))},
    {ops::asinh, map(kFloat, ALNICO_UNARY(asinh))},
    {ops::acosh, map(kFloat, ALNICO_UNARY(acosh))},
    {ops::atanh, map(kFloat, ALNICO_UNARY(atanh))},
    {ops::erf, map(kFloat, ALNICO_UNARY(erf))},
    {ops::sigmoid, map(kFloat, ALNICO_UNARY(sigmoid))},
    {ops::atan2, map(kFloat, ALNICO_BINARY(atan2))},
    {ops::hypot, map(kFloat, hypot)},
    {ops::copysign, exact(kFloat, copysign)},
    {ops::nextafter, exact(kFloat, nextafter)},
    {ops::real_part, map(kComplex, real)},
    {ops::imag_part, map(kComplex, imag)},
    {ops::make_complex, map(kFloat, complex)},
    {ops::where,
     {.lower = [](const Site& site) -> Terms { return {where(site[0], site[1], site[2])}; },
      .takes_halves = true}},
    {ops::astype,
     {.lower = [](const Site& site) -> Terms { return {convert(site[0], site.results[0].dtype)}; },
      .takes_halves = true}},
    {ops::bitcast, {.lower = lower_bitcast, .takes_halves = true, .refusal = refuse_bitcast}},
};

}  // namespace
}  // namespace alnico::metal
