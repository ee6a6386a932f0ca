// The vectorised elementary functions against the C library in double precision.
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
                ulp = std::nextafter(size, INFINITY) - size;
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

TEST(sigmoid_is_accurate) {
  expect_accurate(simd().sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 3, FLT_MIN);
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
