#include "ops/elementwise.h"

#include "backends/cuda/writer.h"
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
    return "a * (1 + erf(a * decltype(a)(0.70710678118654752))) / 2";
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
    {ops::gelu, {.expression = gelu}},
    {ops::real_part, for_all<"a.real">()},
    {ops::imag_part, for_all<"a.imag">()},
    {ops::make_complex, code<"Complex(a, b)">()},
    {ops::where, for_all<"a ? stored_b : stored_c">()},
    {ops::astype, for_all<"stored_a">()},
};

}  // namespace

Step map_step(const Lowering& lowering, const Chain& chain, const Operand& target) {
  const Layout& out = target.layout;
  std::vector<Layout> layouts;
  std::vector<Shape> strides;
  for (const Operand& input : chain.inputs) layouts.push_back(input.layout.broadcast_to(out.shape));
  layouts.push_back(out);
  for (const Layout& layout : layouts) strides.push_back(layout.strides);
  Walk walk(out.shape, out.memory_order(), strides);

  // A thread takes several elements if every operand has them adjacent and aligned, or repeats one.
  DType widest = out.dtype;
  for (size_t k = 0; k < layouts.size(); ++k) {
    if (walk.strides[k].back() != 0 && size_of(layouts[k].dtype) > size_of(widest))
      widest = layouts[k].dtype;
  }
  int width = pack_width(widest, walk.lengths.back());
  std::vector<bool> adjacent;
  std::vector<std::string> at;
  for (size_t k = 0; k < layouts.size(); ++k) {
    const Shape& own = walk.strides[k];
    const auto is_aligned = [&](int64_t elements) { return elements % width == 0; };
    adjacent.push_back(own.back() != 0);
    at.push_back(cat("at[", k, "]"));
    if (adjacent[k] && !(own.back() == 1 && is_aligned(layouts[k].offset) &&
                         std::all_of(own.begin(), own.end() - 1, is_aligned)))
      width = 1;
  }
  walk.widen(width);

  Writer w(lowering);
  const std::string offsets = cat("const auto at = ", w.locator(walk), "(i);\n");
  const auto [loads, element] = w.evaluate(chain, at, adjacent, width);
  return w.for_each(walk.size(), cat(offsets, loads, "Pack<", out.dtype, ", ", width,
                                     "> results;\n#pragma unroll\nfor (int k = 0; k < ", width,
                                     "; ++k) {\n", element, "results.at[k] = r;\n}\nstore(",
                                     w.output(target), " + ", at.back(), ", results);\n"));
}

}  // namespace alnico::cuda
