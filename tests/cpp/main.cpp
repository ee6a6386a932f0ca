#include <cstdio>
#include <vector>

#include "backends/cpu/kernels/amx.h"
#include "backends/cpu/kernels/simd.h"
#include "core/threads.h"
#include "testing.h"

namespace alnico::cpu {
extern const Simd simd_avx512_on_avx2;
}

namespace alnico::testing {
namespace {

auto& tests() {
  static std::vector<std::pair<const char*, void (*)()>> all;
  return all;
}

}  // namespace

std::mt19937 generator;

Test::Test(const char* name, void (*body)()) { tests().emplace_back(name, body); }

Tensor random_tensor(const Shape& shape, const Shape& order) {
  constexpr int64_t kGuard = 33;  // Odd, so that the data is not aligned to a vector.
  Layout layout = Layout::dense(DType::float32, shape, order);
  const Tensor memory = Tensor::empty(DType::float32, {layout.size() + 2 * kGuard});
  std::fill_n(memory.data<float>(), memory.size(), NAN);
  std::normal_distribution<float> normal;
  std::generate_n(memory.data<float>() + kGuard, layout.size(), [&] { return normal(generator); });
  layout.offset = kGuard;
  return memory.with(layout);
}

Tensor random_tensor(const Shape& shape) {
  return random_tensor(shape, axis_range(0, shape.size()));
}

float at(const Tensor& tensor, const Shape& index) {
  int64_t offset = 0;
  for (int axis = 0; axis < index.size(); ++axis)
    offset += index[axis] * tensor.layout().strides[axis];
  return tensor.data<float>()[offset];
}

void for_each_index(const Shape& shape, FunctionRef<void(const Shape&)> visit) {
  Shape index(shape.size(), 0);
  for (int64_t left = element_count(shape); left > 0; --left) {
    visit(index);
    for (int axis = shape.size() - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis)
      index[axis] = 0;
  }
}

void with_amx(FunctionRef<void()> check) {
  for (const cpu::AmxKernels* kernels : cpu::usable_amx()) {
    cpu::force_amx(kernels);
    check();
  }
  cpu::force_amx(nullptr);
}

void expect_close(const Tensor& actual, double tolerance,
                  FunctionRef<double(const Shape&)> expected) {
  std::vector<double> wanted;
  double largest = 1;
  for_each_index(actual.shape(), [&](const Shape& index) {
    if (std::isfinite(wanted.emplace_back(expected(index))))
      largest = std::max(largest, std::abs(wanted.back()));
  });
  const double* next = wanted.data();
  for_each_index(actual.shape(), [&](const Shape& index) {
    const double got = at(actual, index), want = *next++;
    if (got == want || std::abs(got - want) <= tolerance * largest) return;
    fail(ErrorKind::runtime, "at ", index, " of ", actual.shape(), ": expected ", want, ", got ",
         got);
  });
  if (!std::isnan(actual.data<float>()[-1]) || !std::isnan(actual.data<float>()[actual.size()])) {
    fail(ErrorKind::runtime, "wrote outside a result of shape ", actual.shape());
  }
}

}  // namespace alnico::testing

int main() {
  using namespace alnico;
  set_thread_count(3);
  std::vector<const cpu::Simd*> sets = cpu::usable_simd();
#if defined(__x86_64__)
  if (sets.size() > 1) sets.push_back(&cpu::simd_avx512_on_avx2);
#endif
  int passed = 0, failed = 0;
  for (const cpu::Simd* set : sets) {
    cpu::force_simd(*set);
    for (const auto& [name, body] : testing::tests()) {
      testing::generator.seed(1);
      cpu::force_amx(nullptr);
      try {
        body();
        ++passed;
      } catch (const Error& error) {
        std::printf("FAILED %s on %s: %s\n", name, set->name, error.what());
        ++failed;
      }
    }
    std::printf("ran %s\n", set->name);
  }
  std::printf("%d passed, %d failed\n", passed, failed);
  return failed > 0;
}
