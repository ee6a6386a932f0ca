#include "ops/elementwise.h"

#include "backends/cuda/schedule.h"
#include "ir/builtin.h"
#include "ops/activation.h"
#include "ops/random.h"

namespace alnico::cuda {
namespace {

// A string as a template argument.
template <size_t N>
struct Text {
  constexpr Text(const char (&text)[N]) { std::copy_n(text, N, letters); }
  char letters[N];
};

// Code for floats, and for bool and integers if that differs. By default it declines complex
// numbers.
template <Text floats, Text integers = floats, Text complex = "">
Implementation code() {
  return {.expression = [](DType type, const Attrs&) -> std::string {
    return is_kind(type, kComplex) ? complex.letters
           : is_kind(type, kFloat) ? floats.letters
                                   : integers.letters;
  }};
}

template <Text text>
Implementation for_all() {
  return code<text, text, text>();
}

template <Text sign, Text name>
Implementation arithmetic() {
  return {.expression = [](DType type, const Attrs&) {
    return type == DType::float16 ? cat("half_", name.letters, "(stored_a, stored_b)")
                                  : cat("wrapping(a) ", sign.letters, " wrapping(b)");
  }};
}

// Half types have no use for the last bits of an exponential or a quotient.
std::string logistic(DType type, std::string_view x) {
  return is_half(type) ? cat("__fdividef(1, 1 + __expf(-(", x, ")))")
                       : cat("1 / (1 + exp(-(", x, ")))");
}

std::string gelu(DType type, const Attrs& attrs) {
  if (attrs["approximate"].as<ops::GeluForm>() == ops::GeluForm::erf)
    return is_half(type) ? "a * rough_normal_cdf(a)"
                         : "a * (1 + erf(a * decltype(a)(0.70710678118654752))) / 2";
  return cat(
      "a * (",
      logistic(type,
               "a * (decltype(a)(1.5957691216057307) + decltype(a)(0.07135481627260025) * a * a)"),
      ")");
}

const Registration elementwise_operations = {
    {ops::add, arithmetic<"+", "add">()},
    {ops::subtract, arithmetic<"-", "sub">()},
    {ops::multiply, arithmetic<"*", "mul">()},
    {ops::divide, for_all<"a / b">()},
    {ops::floor_divide, code<"divide_down(a, b).quotient">()},
    {ops::remainder, code<"divide_down(a, b).rest">()},
    {ops::pow, for_all<"power(a, b)">()},
    {ops::maximum, code<"larger(a, b)">()},
    {ops::minimum, code<"smaller(a, b)">()},
    {ops::equal, for_all<"a == b">()},
    {ops::not_equal, for_all<"a != b">()},
    {ops::less, code<"a < b">()},
    {ops::less_equal, code<"a <= b">()},
    {ops::bitwise_and, code<"a & b">()},
    {ops::bitwise_or, code<"a | b">()},
    {ops::bitwise_xor, code<"a ^ b">()},
    {ops::bitwise_invert, {.expression = [](DType type, const Attrs&) -> std::string {
       return type == DType::bool_ ? "!a" : "~a";
     }}},
    {ops::bitwise_left_shift, code<"uint64(b) < 8 * sizeof a ? wrapping(a) << b : 0">()},
    {ops::bitwise_right_shift, code<"uint64(b) < 8 * sizeof a ? a >> b : -(a < 0)">()},
    {ops::negative, code<"-a", "0 - wrapping(a)", "-a">()},
    {ops::abs, code<"fabs(a)", "a < 0 ? 0 - wrapping(a) : wrapping(a)", "hypot(a.real, a.imag)">()},
    {ops::floor, code<"floor(a)", "a">()},
    {ops::ceil, code<"ceil(a)", "a">()},
    {ops::round, code<"rint(a)", "a", "decltype(a)(rint(a.real), rint(a.imag))">()},
    {ops::trunc, code<"trunc(a)", "a">()},
    {ops::isnan, for_all<"a != a">()},
    {ops::sqrt, for_all<"sqrt(a)">()},
    {ops::exp, for_all<"exp(a)">()},
    {ops::expm1, for_all<"expm1(a)">()},
    {ops::log, for_all<"log(a)">()},
    {ops::log1p, for_all<"log1p(a)">()},
    {ops::log2, for_all<"log2(a)">()},
    {ops::log10, for_all<"log10(a)">()},
    {ops::sin, for_all<"sin(a)">()},
    {ops::cos, for_all<"cos(a)">()},
    {ops::tan, for_all<"tan(a)">()},
    {ops::asin, for_all<"asin(a)">()},
    {ops::acos, for_all<"acos(a)">()},
    {ops::atan, for_all<"atan(a)">()},
    {ops::sinh, for_all<"sinh(a)">()},
    {ops::cosh, for_all<"cosh(a)">()},
    {ops::tanh, for_all<"tanh(a)">()},
    {ops::asinh, for_all<"asinh(a)">()},
    {ops::acosh, for_all<"acosh(a)">()},
    {ops::atanh, for_all<"atanh(a)">()},
    {ops::erf, code<"erf(a)">()},
    {ops::atan2, code<"atan2(a, b)">()},
    {ops::hypot, code<"hypot(a, b)">()},
    {ops::copysign, code<"copysign(a, b)">()},
    {ops::nextafter, {.expression = [](DType type, const Attrs&) -> std::string {
       return is_half(type) ? "next_half(stored_a, stored_b)" : "nextafter(a, b)";
     }}},
    {ops::normal_quantile, code<"normcdfinv(double(a))">()},
    {ops::sigmoid, {.expression = [](DType type, const Attrs&) { return logistic(type, "a"); }}},
    {ops::silu,
     {.expression = [](DType type,
                       const Attrs&) { return cat("a * (", logistic(type, "a"), ")"); }}},
    {ops::gelu, {.expression = gelu}},
    {ops::real_part, for_all<"a.real">()},
    {ops::imag_part, for_all<"a.imag">()},
    {ops::make_complex, code<"Complex(a, b)">()},
    {ops::where, for_all<"a ? stored_b : stored_c">()},
    {ops::astype, for_all<"stored_a">()},
};

}  // namespace

int add_operand(const Lowering& lowering, Loop& loop, const Operand& x) {
  if (const Operand source = lowering.before_cast(x); source.buffer != x.buffer)
    return loop.compute(x.layout.dtype, "stored_a", {loop.load(source)});
  const std::optional<int64_t> bits = lowering.immediate(x);
  return bits ? loop.immediate(x.layout.dtype, *bits) : loop.load(x);
}

int add_chain(const Lowering& lowering, Loop& loop, const Chain& chain) {
  std::vector<int> registers;
  for (const Operand& x : chain.inputs) registers.push_back(add_operand(lowering, loop, x));
  for (const auto& [op, attrs, dtype, operands] : chain.instructions) {
    const DType operand_type = chain.register_dtype(operands.back());
    SmallVector<int, 3> own;
    for (int operand : operands) own.push_back(registers[operand]);
    registers.push_back(
        loop.compute(dtype, find_implementation(*op)->expression(operand_type, *attrs), own));
  }
  return registers.back();
}

Step map_step(const Lowering& lowering, const Chain& chain, const Operand& target) {
  Loop loop(target.layout.shape);
  const int result = add_chain(lowering, loop, chain);
  return map_step(std::move(loop), result, target);
}

}  // namespace alnico::cuda
