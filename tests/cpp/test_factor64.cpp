// The float64 loops of factorisations against their definitions.
#include "backends/cpu/kernels/simd.h"
#include "testing.h"

namespace alnico::testing {
namespace {

using namespace cpu;

// Small integers, whose sums and products are exact in any order.
std::vector<double> random_integers(int64_t count) {
  std::vector<double> numbers(count);
  for (double& number : numbers) number = static_cast<double>(pick(-9, 9));
  return numbers;
}

void expect_equal(const std::vector<double>& actual, const std::vector<double>& expected) {
  const Tensor narrow = random_tensor({std::ssize(actual)});
  std::copy(actual.begin(), actual.end(), narrow.data<float>());
  expect_close(narrow, 0, [&](const Shape& index) { return expected[index[0]]; });
}

TEST(dot_and_axpy_of_any_length) {
  for (int64_t length = 0; length < 50; ++length) {
    // The last element must stay out of both.
    const std::vector<double> x = random_integers(length + 1);
    std::vector<double> y = random_integers(length + 1), updated = y;
    double total = 0;
    for (int64_t i = 0; i < length; ++i) {
      total += x[i] * y[i];
      updated[i] += 3 * x[i];
    }
    expect_equal({simd().dot64(x.data(), y.data(), length)}, {total});
    simd().axpy64(y.data(), 3, x.data(), length);
    expect_equal(y, updated);
  }
}

TEST(a_chain_of_rotations) {
  constexpr Rotation kRotations[] = {{2, 1}, {-1, 3}, {0, 1}, {1, -2}};
  constexpr int64_t kCount = std::ssize(kRotations), kStride = kRotatedColumns + 3;
  std::vector<double> rows = random_integers((kCount + 2) * kStride), rotated = rows;
  for (int64_t i = 0; i < kCount; ++i) {
    for (int64_t at = i * kStride; at < i * kStride + kRotatedColumns; ++at) {
      const double x = rotated[at], y = rotated[at + kStride];
      rotated[at] = kRotations[i].cosine * x + kRotations[i].sine * y;
      rotated[at + kStride] = kRotations[i].cosine * y - kRotations[i].sine * x;
    }
  }
  simd().rotate64(rows.data(), kStride, kRotations, kCount);
  expect_equal(rows, rotated);
}

}  // namespace
}  // namespace alnico::testing
