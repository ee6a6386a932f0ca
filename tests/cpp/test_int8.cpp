#include "backends/cpu/kernels/int8_matmul.h"
#include "core/element.h"
#include "testing.h"

namespace alnico::testing {
namespace {

// Half of the elements lie at the ends of the range, where 16-bit sums would saturate.
Tensor random_bytes(DType dtype, const Shape& shape, int limit) {
  const Tensor tensor = Tensor::empty(dtype, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int64_t value = pick(0, 1) ? pick(-limit, limit - 1) : pick(0, 1) ? -limit : limit - 1;
    tensor.data<uint8_t>()[i] = static_cast<uint8_t>(value + (dtype == DType::uint8 ? 128 : 0));
  }
  return tensor;
}

int byte_at(const Tensor& tensor, int64_t i) {
  return tensor.dtype() == DType::int8 ? tensor.data<int8_t>()[i] : tensor.data<uint8_t>()[i];
}

void check_product(const cpu::Int8Kernels& kernels) {
  const int64_t rows = pick(1, 70), depth = pick(0, 50), columns = pick(1, 140);
  const auto any_type = [] { return pick(0, 1) ? DType::int8 : DType::uint8; };
  const Tensor a = random_bytes(any_type(), {rows, depth}, 128),
               b = random_bytes(any_type(), {depth, columns}, pick(0, 1) ? 64 : 128);
  const Tensor zeros = Tensor::empty(DType::int32, {columns}),
               out = Tensor::empty(DType::int32, {rows, columns});
  for (int64_t j = 0; j < columns; ++j) zeros.data<int32_t>()[j] = pick(-128, 255);
  const int32_t a_zero = pick(-128, 255);
  std::vector<int32_t> packed(cpu::packed_int8_size(kernels, depth, columns));
  cpu::pack_int8(kernels, packed.data(), b.view(), zeros.view());
  cpu::int8_matmul(kernels, a.view(), a_zero, packed.data(), out.view());
  for_each_index(out.shape(), [&](const Shape& at) {
    int32_t sum = 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += (byte_at(a, at[0] * depth + k) - a_zero) *
             (byte_at(b, k * columns + at[1]) - zeros.data<int32_t>()[at[1]]);
    if (out.data<int32_t>()[at[0] * columns + at[1]] != sum)
      fail(ErrorKind::runtime, kernels.name, ": element ", at, " of ", out.shape(), " is wrong");
  });
}

TEST(byte_products) {
  for (const cpu::Int8Kernels* kernels : cpu::usable_int8_kernels()) {
    for (int i = 0; i < 30; ++i) check_product(*kernels);
  }
}

template <class To, class From>
void check_conversion(cpu::TileFunction function, const std::vector<From>& values) {
  std::vector<To> results(values.size());
  const void* in = values.data();
  function(results.data(), &in, std::ssize(values));
  if (!std::ranges::equal(results, values, {}, {}, convert<To, From>))
    fail(ErrorKind::runtime, "a conversion differs");
}

TEST(byte_conversions) {
  std::vector<float> floats = {NAN, INFINITY, -INFINITY, 3e9f, -3e9f};
  std::vector<int32_t> integers = {INT32_MIN, INT32_MAX};
  for (float x = -300; x < 300; x += 0.75f) floats.push_back(x);
  while (integers.size() < 99) integers.push_back(static_cast<int32_t>(generator()));
  for (const cpu::Int8Kernels* kernels : cpu::usable_int8_kernels()) {
    check_conversion<int8_t>(kernels->to_int8, floats);
    check_conversion<uint8_t>(kernels->to_uint8, floats);
    check_conversion<float>(kernels->from_int32, integers);
  }
}

}  // namespace
}  // namespace alnico::testing
