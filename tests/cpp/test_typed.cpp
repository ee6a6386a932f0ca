// The loops of simd/typed.h, against the C library in extended precision and against plain loops.
#include <algorithm>
#include <array>
#include <cfloat>
#include <numbers>
#include <vector>

#include "backends/cpu/kernels/simd.h"
#include "core/element.h"
#include "testing.h"

namespace alnico::testing {
namespace {

using cpu::simd;
using cpu::TileFinder;
using cpu::TypedKernels;

// Numbers of every exponent, many of ordinary sizes, and those at which methods change.
template <class T>
std::vector<T> typed_samples() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {0,
                           0.5,
                           1,
                           2,
                           3,
                           6,
                           10,
                           1000,
                           708,
                           710,
                           745,
                           Limits::infinity(),
                           Limits::quiet_NaN(),
                           Limits::max(),
                           Limits::min(),
                           Limits::denorm_min()};
  std::uniform_real_distribution<T> unit;
  for (int i = 0; i < 400; ++i) {
    values.push_back(
        std::ldexp(1 + unit(generator), pick(Limits::min_exponent, Limits::max_exponent - 1)));
    values.push_back(std::ldexp(1 + unit(generator), pick(-6, 9)));
    values.push_back(2 * unit(generator));
    values.push_back(1 + std::ldexp(unit(generator) - T(0.5), -pick(1, 20)));
    values.push_back(pick(1, 1 << 20) * std::numbers::pi / 2);
  }
  for (size_t i = 0, count = values.size(); i < count; ++i) values.push_back(-values[i]);
  return values;
}

// The second operand meets each special value, and then others at random.
template <class T>
void expect_within(TileFinder finder, long double (*exact)(long double, long double), double ulps) {
  const cpu::TileFunction function = finder(dtype_of<T>());
  if (!function) return;  // The instruction set leaves it to another table, or to the C library.
  std::vector<T> x = typed_samples<T>(), y = x;
  std::ranges::shuffle(y, generator);
  constexpr int kSpecial = 16;
  for (int i = 0; i < 4 * kSpecial * kSpecial; ++i) {
    x.push_back(x[i / 4 % kSpecial] * (i & 1 ? -1 : 1));
    y.push_back(x[i / 4 / kSpecial] * (i & 2 ? -1 : 1));
  }
  x.push_back(1), y.push_back(1);  // The last vector is partial.
  std::vector<T> results(x.size());
  function(results.data(), std::array<const void*, 2>{x.data(), y.data()}.data(), x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    const long double want = exact(x[i], y[i]);
    const T nearest = static_cast<T>(want), size = std::abs(nearest), got = results[i];
    const T ulp = std::max(size - std::nextafter(size, T{0}), std::numeric_limits<T>::denorm_min());
    const bool good = std::isnan(want) ? std::isnan(got)
                      : got == nearest ? std::signbit(got) == std::signbit(nearest)
                                       : std::isfinite(size) && std::abs(got - want) <= ulps * ulp;
    if (!good)
      fail(ErrorKind::runtime, "at ", x[i], " and ", y[i], " in ", dtype_of<T>(), ": expected ",
           1.0 * nearest, ", off by ", static_cast<double>((got - want) / ulp), " ulp");
  }
}

// On Apple silicon, long double is float64, so the reference has an error of its own.
constexpr double kReferenceUlps = LDBL_MANT_DIG > DBL_MANT_DIG ? 0 : 2;

// float32 is computed in float64, and so is nearly always rounded correctly.
#define ACCURATE(name, ulps, ...)                                            \
  TEST(typed_##name##_is_accurate) {                                         \
    const auto exact = [](long double x, [[maybe_unused]] long double y) {   \
      return std::name(__VA_ARGS__);                                         \
    };                                                                       \
    expect_within<double>(simd().typed->name, exact, ulps + kReferenceUlps); \
    expect_within<float>(simd().typed->name, exact, 0.52);                   \
  }

ACCURATE(exp, 1, x)
ACCURATE(exp2, 1, x)
ACCURATE(expm1, 1.5, x)
ACCURATE(sinh, 2, x)
ACCURATE(cosh, 1.5, x)
ACCURATE(tanh, 2.5, x)
ACCURATE(erf, 1.5, x)
ACCURATE(log, 1, x)
ACCURATE(log2, 1, x)
ACCURATE(log10, 1, x)
ACCURATE(log1p, 1, x)
ACCURATE(asinh, 2, x)
ACCURATE(acosh, 2, x)
ACCURATE(atanh, 2, x)
ACCURATE(pow, 1, x, y)
ACCURATE(hypot, 1, x, y)
ACCURATE(sin, 1, x)
ACCURATE(cos, 1, x)
ACCURATE(tan, 1, x)
ACCURATE(asin, 1.5, x)
ACCURATE(acos, 1.5, x)
ACCURATE(atan, 1.5, x)
ACCURATE(atan2, 1.5, x, y)

template <class T>
void check_rows(int64_t length) {
  std::vector<T> x(length);
  for (T& element : x) element = static_cast<T>(pick(-100, 100));
  const auto reduced = [&]<class Result>(cpu::ReductionFinder finder, Result result) {
    if (const auto rows = finder(dtype_of<T>())) rows(&result, x.data(), 1, length);
    return result;
  };
  T sum = 0;
  for (T element : x) sum += element;
  const TypedKernels& kernels = *simd().typed;
  const bool good =
      reduced(kernels.sum, sum) == sum && reduced(kernels.max, T{}) == std::ranges::max(x) &&
      reduced(kernels.min, T{}) == std::ranges::min(x) &&
      reduced(kernels.argmax, int64_t{-1}) == std::ranges::max_element(x) - x.begin() &&
      reduced(kernels.argmin, int64_t{-1}) == std::ranges::min_element(x) - x.begin();
  if (!good)
    fail(ErrorKind::runtime, "a row of ", length, " ", dtype_of<T>(), " is reduced wrongly");
}

TEST(rows_of_every_type) {
  for (int type = 0; type < kDTypeCount; ++type) {
    visit_dtype(static_cast<DType>(type), []<class T>() {
      if constexpr (is_kind(dtype_of<T>(), kReal) && !Half<T>) {
        for (int64_t length = 1; length < 10000; length += length / 4 + 1) check_rows<T>(length);
      }
    });
  }
}

}  // namespace
}  // namespace alnico::testing
