// The vectorised elementary functions against the C library in double precision.
#include <algorithm>
#include <bit>
#include <cfloat>
#include <numbers>
#include <vector>

#include "backends/cpu/kernels/simd.h"
#include "testing.h"

namespace alnico::testing {
namespace {

using cpu::simd;

// Floats of every exponent and both signs, many more near the origin, and the special ones.
std::vector<float> samples() {
  std::vector<float> values = {0.0f, -0.0f,   1,        -1,      INFINITY,    -INFINITY,
                               NAN,  FLT_MAX, -FLT_MAX, FLT_MIN, FLT_TRUE_MIN};
  for (uint64_t bits = 0; bits < uint64_t{1} << 32; bits += 400009)
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  for (int i = -12000; i <= 12000; ++i) values.push_back(i / 1000.0f);
  for (int i = -1100; i <= 900; ++i) values.push_back(i / 10.0f);
  std::ranges::replace_if(values, [](float x) { return std::isnan(x); }, NAN);  // Quiet ones.
  return values;
}

// Allows `ulps` units in the last place, and `absolute` besides.
void expect_accurate(cpu::TileFunction function, double (*exact)(double), double ulps,
                     double absolute = 0) {
  const std::vector<float> x = samples();
  std::vector<float> y(x.size());
  const void* operands[] = {x.data()};
  function(y.data(), operands, x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    const double want = exact(x[i]);
    const float size = std::abs(static_cast<float>(want)),
                ulp = size == FLT_MAX ? 0x1p104f : std::nextafter(size, INFINITY) - size;
    const bool good = std::isnan(want)   ? std::isnan(y[i])
                      : std::isinf(size) ? y[i] == static_cast<float>(want)
                      : x[i] == 0        ? y[i] == want && std::signbit(y[i]) == std::signbit(want)
                                         : std::abs(y[i] - want) <= ulps * ulp + absolute;
    if (!good)
      fail(ErrorKind::runtime, "at ", x[i], ": expected ", want, ", off by ", (y[i] - want) / ulp,
           " ulp");
  }
}

TEST(sqrt_is_rounded_correctly) { expect_accurate(simd().sqrt, std::sqrt, 0.5); }
TEST(exp_is_accurate) { expect_accurate(simd().exp, std::exp, 2); }
TEST(log_is_accurate) { expect_accurate(simd().log, std::log, 2); }
TEST(tanh_is_accurate) { expect_accurate(simd().tanh, std::tanh, 3); }
TEST(erf_is_accurate) { expect_accurate(simd().erf, std::erf, 3); }

TEST(expm1_is_accurate) { expect_accurate(simd().expm1, std::expm1, 3); }
TEST(log1p_is_accurate) { expect_accurate(simd().log1p, std::log1p, 2); }
TEST(log2_is_accurate) { expect_accurate(simd().log2, std::log2, 0.51); }
TEST(log10_is_accurate) { expect_accurate(simd().log10, std::log10, 0.51); }
TEST(sin_is_accurate) { expect_accurate(simd().sin, std::sin, 0.6); }
TEST(cos_is_accurate) { expect_accurate(simd().cos, std::cos, 0.6); }

TEST(rounding_is_exact) {
  expect_accurate(simd().round, std::rint, 0);
  expect_accurate(simd().floor, std::floor, 0);
  expect_accurate(simd().ceil, std::ceil, 0);
  expect_accurate(simd().trunc, std::trunc, 0);
}

TEST(pow_is_accurate) {
  static float fixed;
  static bool is_base;
  const auto tile = [](void* out, const void* const* in, int64_t count) {
    const std::vector<float> other(count, fixed);
    const void* operands[] = {is_base ? other.data() : in[0], is_base ? in[0] : other.data()};
    simd().pow(out, operands, count);
  };
  const auto exact = [](double x) { return is_base ? std::pow(fixed, x) : std::pow(x, fixed); };
  for (float value : {0.0f, 0.5f, 1.0f, 1.0001f, 2.0f, 3.0f, -1.0f, -2.0f, 77.7f, 1e9f, INFINITY}) {
    fixed = value;
    for (bool role : {false, true}) {
      is_base = role;
      expect_accurate(tile, exact, 0.6);
    }
  }
}

TEST(sigmoid_is_accurate) {
  expect_accurate(simd().sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 3, FLT_MIN);
}

TEST(silu_is_accurate) {
  expect_accurate(simd().silu, [](double x) { return x / (1 + std::exp(-x)); }, 3, 100 * FLT_MIN);
}

// Far to the left, GELU is a small difference of numbers near 1, so its error is absolute.
TEST(gelu_is_accurate) {
  expect_accurate(
      simd().gelu, [](double x) { return x * 0.5 * (1 + std::erf(x / std::numbers::sqrt2)); }, 3,
      2e-7);
}

TEST(gelu_tanh_is_accurate) {
  const auto exact = [](double x) {
    return x * 0.5 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  };
  expect_accurate(simd().gelu_tanh, exact, 3, 2e-7);
}

}  // namespace
}  // namespace alnico::testing
