// Elementwise chains, reductions, softmax, layer norm and copies against their definitions.
#include "backends/cpu/kernels/reduce.h"
#include "backends/cpu/kernels/simd.h"
#include "testing.h"

namespace alnico::testing {
namespace {

using namespace cpu;

constexpr int64_t kLengths[] = {1, 3, 4, 8, 15, 16, 17, 64, 100, 4200};

Shape random_order(int rank) {
  Shape order = axis_range(0, rank);
  for (int i = rank - 1; i > 0; --i) std::swap(order[i], order[pick(0, i)]);
  return order;
}

Shape random_shape() { return {pick(1, 3), pick(1, 150), pick(1, 70)}; }

TEST(copy_between_any_two_orders) {
  for (int i = 0; i < 20; ++i) {
    const Shape shape = random_shape();
    const Tensor from = random_tensor(shape, random_order(3)),
                 to = random_tensor(shape, random_order(3));
    copy(to.view(), from.view());
    expect_close(to, 0, [&](const Shape& index) { return at(from, index); });
  }
}

TEST(chain_of_broadcast_operands) {
  Formula formula;
  const auto apply = [&](TileFunction function, int a, int b) {
    return formula.add_instruction(function, DType::float32, std::array{a, b});
  };
  const int a = formula.add_input(DType::float32), b = formula.add_input(DType::float32),
            c = formula.add_input(DType::float32);
  const int product = apply(simd().multiply, a, b);
  apply(simd().maximum, apply(simd().add, apply(simd().subtract, product, c), a), product);
  for (int i = 0; i < 12; ++i) {
    const Shape shape = random_shape();
    const Tensor x = random_tensor(shape, random_order(3)), y = random_tensor({shape[1], 1}),
                 z = random_tensor({});
    const Tensor out = random_tensor(shape, random_order(3));
    map(formula, std::array{x.view(), y.view(), z.view()}, out.view());
    expect_close(out, 1e-6, [&](const Shape& index) {
      const double p = 1.0 * at(x, index) * at(y, {index[1], 0});
      return std::max(p - at(z, {}) + at(x, index), p);
    });
  }
}

TEST(reductions_over_any_axes) {
  Formula identity;
  identity.add_input(DType::float32);
  for (int i = 0; i < 28; ++i) {
    const Shape shape = random_shape();
    Shape axes, kept = shape, reduced(3, 1);
    for (int axis = 0; axis < 3; ++axis) {
      if (!((i % 7 + 1) >> axis & 1)) continue;
      axes.push_back(axis);
      std::swap(kept[axis], reduced[axis]);
    }
    const Tensor x = random_tensor(shape, random_order(3)),
                 out = random_tensor(kept, random_order(3));
    const bool sums = i % 2;
    const Reducer sum = {simd().add, simd().typed->sum(DType::float32)},
                  min = {simd().minimum, simd().typed->min(DType::float32)};
    reduce(sums ? sum : min, identity, std::array{x.view()}, shape, axes, out.view());
    expect_close(out, sums ? 1e-5 : 0, [&](const Shape& start) {
      double result = sums ? 0 : HUGE_VAL;
      for_each_index(reduced, [&](const Shape& step) {
        const double term = at(x, {start[0] + step[0], start[1] + step[1], start[2] + step[2]});
        result = sums ? result + term : std::min(result, term);
      });
      return result;
    });
  }
}

TEST(extremes_keep_nan_in_any_lane) {
  for (int64_t position = 0; position < 100; ++position) {
    const Tensor x = random_tensor({100});
    x.data<float>()[position] = NAN;
    for (ReductionFinder extreme : {simd().typed->max, simd().typed->min}) {
      float result = 0;
      extreme(DType::float32)(&result, x.data(), 1, 100);
      if (!std::isnan(result)) fail(ErrorKind::runtime, "lost the NaN at ", position);
    }
  }
}

TEST(softmax_of_large_scores) {
  for (int64_t length : kLengths) {
    const Tensor x = random_tensor({length}), out = random_tensor({length});
    double total = 0;
    for (int64_t i = 0; i < length; ++i) total += std::exp((x.data<float>()[i] += 500) - 500.0);
    simd().softmax(out.data<float>(), x.data<float>(), length);
    expect_close(out, 2e-7, [&](const Shape& i) { return std::exp(at(x, i) - 500.0) / total; });
  }
}

TEST(layer_norm_with_an_offset) {
  for (int64_t length : kLengths) {
    const Tensor x = random_tensor({length}), weight = random_tensor({length}),
                 bias = random_tensor({length}), out = random_tensor({length});
    double mean = 0, variance = 0;
    for (int64_t i = 0; i < length; ++i)
      mean += (x.data<float>()[i] += 10) / static_cast<double>(length);
    for (int64_t i = 0; i < length; ++i) variance += std::pow(at(x, {i}) - mean, 2) / length;
    simd().layer_norm(out.data<float>(), x.data<float>(), length, weight.data<float>(),
                      bias.data<float>(), 0.01f);
    expect_close(out, 3e-6, [&](const Shape& i) {
      return (at(x, i) - mean) / std::sqrt(variance + 0.01) * at(weight, i) + at(bias, i);
    });
  }
}

}  // namespace
}  // namespace alnico::testing
