#include "backends/cpu/kernels/amx.h"
#include "backends/cpu/kernels/int8_layers.h"
#include "backends/cpu/kernels/int8_matmul.h"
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

DType any_byte_type() { return pick(0, 1) ? DType::int8 : DType::uint8; }

int any_zero_point(DType dtype) { return pick(0, 255) - (dtype == DType::int8 ? 128 : 0); }

// With each set of vector kernels, and then with the matrix units.
void with_each_kernel(FunctionRef<void()> check) {
  for (const cpu::Int8Kernels* kernels : cpu::usable_int8_kernels()) {
    cpu::force_int8_kernels(kernels);
    check();
  }
  cpu::force_int8_kernels(nullptr);
  with_amx(check);
}

// Half of the time the sums stay int32. Otherwise the scales are powers of two, so that rounding
// meets ties, and has one right answer.
struct RandomResults {
  RandomResults(const Shape& shape, const Shape& order)
      : out(Tensor::empty(
            Layout::dense(pick(0, 1) ? DType::int32 : any_byte_type(), shape, order))) {
    if (out.dtype() == DType::int32) return;
    for (int64_t j = 0; j < shape[1]; ++j) {
      scales.push_back(std::ldexp(1.0f, -pick(6, 12)));
      biases.push_back(pick(-40, 40) / 2.0f);
    }
    to = {scales.data(), biases.data(), -50, 70, out.dtype() == DType::int8 ? -3 : 101};
  }

  void expect(FunctionRef<int64_t(const Shape&)> sum) const {
    for_each_index(out.shape(), [&](const Shape& at) {
      int64_t wanted = sum(at), offset = 0;
      for (int axis = 0; axis < at.size(); ++axis) offset += at[axis] * out.layout().strides[axis];
      if (to.scales)
        wanted = std::rint(std::clamp<double>(1.0 * wanted * scales[at[1]] + biases[at[1]], to.low,
                                              to.high)) +
                 to.zero;
      if ((to.scales ? byte_at(out, offset) : out.data<int32_t>()[offset]) != wanted)
        fail(ErrorKind::runtime, cpu::int8_kernels().name, ": element ", at, " of ", out.shape(),
             " is wrong");
    });
  }

  Tensor out;
  std::vector<float> scales, biases;
  cpu::Requantization to;
};

// A stack of matrices, with a zero point for each column, which are often all in the middle.
struct RandomWeights {
  RandomWeights(int64_t count, int64_t depth, int64_t columns)
      : bytes(random_bytes(any_byte_type(), {count, depth, columns}, pick(0, 1) ? 64 : 128)),
        zeros(Tensor::empty(DType::int32, {count * columns})),
        packed(count * cpu::packed_int8_size(depth, columns)) {
    const bool is_symmetric = pick(0, 1);
    for (int32_t& zero : std::span(zeros.data<int32_t>(), zeros.size()))
      zero = !is_symmetric ? any_zero_point(bytes.dtype()) : bytes.dtype() == DType::int8 ? 0 : 128;
    cpu::pack_int8(packed.data(), bytes.view(), zeros.view());
  }

  // `output` counts the columns of all the matrices.
  int centered(int64_t row, int64_t output) const {
    const int64_t depth = bytes.shape()[1], columns = bytes.shape()[2];
    return byte_at(bytes, (output / columns * depth + row) * columns + output % columns) -
           zeros.data<int32_t>()[output];
  }

  Tensor bytes, zeros;
  std::vector<int32_t> packed;
};

void check_product() {
  const int64_t rows = pick(1, 70), depth = pick(0, 140), columns = pick(1, 70);
  const Tensor a = random_bytes(any_byte_type(), {rows, depth}, 128);
  const int a_zero = any_zero_point(a.dtype());
  const RandomWeights b(1, depth, columns);
  const RandomResults results({rows, columns}, {0, 1});
  cpu::int8_matmul(a.view(), a_zero, b.packed.data(), results.out.view(), results.to);
  results.expect([&](const Shape& at) {
    int64_t sum = 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += (byte_at(a, at[0] * depth + k) - a_zero) * b.centered(k, at[1]);
    return sum;
  });
}

TEST(byte_products) {
  with_each_kernel([] {
    for (int i = 0; i < 12; ++i) check_product();
  });
}

void check_convolution(bool is_depthwise) {
  const int64_t groups = is_depthwise ? pick(1, 40) : pick(1, 2),
                channels = is_depthwise ? 1 : pick(1, 20);
  const int64_t outputs = is_depthwise ? 1 : pick(1, 35), side = pick(5, is_depthwise ? 24 : 8),
                kernel = pick(1, is_depthwise ? 5 : 3);
  const int64_t stride = pick(1, 2), pad = pick(0, 1),
                positions = (side + 2 * pad - kernel) / stride + 1;
  const cpu::Window window = {{kernel, kernel}, {stride, stride}, {1, 1}, {pad, pad, pad, pad}};
  const Tensor x = random_bytes(any_byte_type(), {1, groups * channels, side, side}, 128);
  const int zero = any_zero_point(x.dtype());
  const RandomWeights w(groups, kernel * kernel * channels, outputs);
  const RandomResults results({1, groups * outputs, positions, positions}, channels_last(4));
  if (is_depthwise) {
    std::vector<float> weights;
    for_each_index({kernel * kernel, groups},
                   [&](const Shape& at) { weights.push_back(w.centered(at[0], at[1])); });
    cpu::int8_depthwise_conv(x.view(), zero, weights.data(), window, results.out.view(),
                             results.to);
  } else {
    cpu::int8_conv(x.view(), zero, w.packed.data(), groups, window, results.out.view(), results.to);
  }
  results.expect([&](const Shape& at) {
    int64_t sum = 0;
    for (int64_t k = 0; k < kernel * kernel * channels; ++k) {
      const int64_t tap = k / channels, channel = at[1] / outputs * channels + k % channels;
      const int64_t row = at[2] * stride - pad + tap / kernel,
                    column = at[3] * stride - pad + tap % kernel;
      if (row < 0 || row >= side || column < 0 || column >= side) continue;
      sum += (byte_at(x, (channel * side + row) * side + column) - zero) * w.centered(k, at[1]);
    }
    return sum;
  });
}

TEST(byte_convolutions) {
  with_each_kernel([] {
    for (int i = 0; i < 16; ++i) check_convolution(i % 2);
  });
}

TEST(byte_sums) {
  with_each_kernel([] {
    const DType dtype = any_byte_type();
    const Tensor a = random_bytes(dtype, {77}, 128), b = random_bytes(dtype, {77}, 128),
                 out = Tensor::empty(DType::int8, {77});
    cpu::int8_add(a.view(), b.view(),
                  {nullptr,
                   nullptr,
                   {dtype == DType::int8, 30},
                   {dtype == DType::int8, 20},
                   0.5f,
                   0.25f,
                   {nullptr, nullptr, -60, 90, 7}},
                  out.view());
    for (int64_t i = 0; i < out.size(); ++i) {
      const double steps = byte_at(a, i) * 0.5 + byte_at(b, i) * 0.25 - 20;
      if (byte_at(out, i) != std::rint(std::clamp(steps, -60.0, 90.0)) + 7)
        fail(ErrorKind::runtime, "sum ", i, " is wrong");
    }
  });
}

}  // namespace
}  // namespace alnico::testing
