// Matrix products, convolutions, pooling and attention against their definitions.
#include <cstring>
#include <vector>

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/channelwise.h"
#include "backends/cpu/kernels/conv.h"
#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/matmul.h"
#include "core/half.h"
#include "testing.h"

namespace alnico::testing {
namespace {

using namespace cpu;

// A bias, a residual and a clamp, each there or not.
struct RandomFinish {
  RandomFinish(const Tensor& out, int axis)
      : bias(random_tensor({out.shape()[axis]})),
        residual(random_tensor(out.shape(), out.layout().memory_order())),
        axis(axis) {
    if (pick(0, 1)) epilogue.finish.bias = bias.data<float>();
    if (pick(0, 1)) epilogue.finish.residual = residual.data<float>();
    if (pick(0, 1)) epilogue.finish.low = -1;
    if (pick(0, 3) == 0) epilogue.finish.high = 60;
  }

  double apply(double sum, const Shape& index) const {
    const TileEpilogue& finish = epilogue.finish;
    if (finish.bias) sum += at(bias, {index[axis]});
    if (finish.residual) sum += at(residual, index);
    return std::clamp<double>(sum, finish.low, finish.high);
  }

  Tensor bias, residual;
  int axis;
  Epilogue epilogue;
};

TEST(float64_products_are_exact_on_integers) {
  for (const auto [rows, depth, columns] :
       {std::array<int64_t, 3>{1, 1, 1}, {7, 130, 33}, {200, 3, 261}}) {
    const Tensor a = Tensor::empty(DType::float64, {rows, depth}),
                 b = Tensor::empty(DType::float64, {depth, columns});
    const Tensor out = Tensor::empty(DType::float64, {rows, columns});
    for (const Tensor& x : {a, b})
      std::generate_n(x.data<double>(), x.size(), [] { return pick(-9, 9); });
    matmul(a.view(), b.view(), out.view(), {});
    for (int64_t i = 0; i < out.size(); ++i) {
      double want = 0;
      for (int64_t k = 0; k < depth; ++k)
        want +=
            a.data<double>()[i / columns * depth + k] * b.data<double>()[k * columns + i % columns];
      if (out.data<double>()[i] != want) fail(ErrorKind::runtime, "at ", i, ": expected ", want);
    }
  }
}

void check_matmul(int64_t batch, int64_t rows, int64_t depth, int64_t columns) {
  const auto order = [] { return pick(0, 1) ? Shape{0, 1, 2} : Shape{0, 2, 1}; };
  const Tensor a = random_tensor({batch, rows, depth}, order()),
               b = random_tensor({batch, depth, columns}, order());
  const Tensor out = random_tensor({batch, rows, columns});
  const RandomFinish finish(out, 2);
  matmul(a.view(), b.view(), out.view(), finish.epilogue);
  expect_close(out, 2e-6, [&](const Shape& i) {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += 1.0 * at(a, {i[0], i[1], k}) * at(b, {i[0], k, i[2]});
    return finish.apply(sum, i);
  });
}

TEST(matmul_covers_every_tile_shape) {
  for (int64_t rows = 1; rows <= 7; ++rows) {
    for (int64_t columns : {1, 4, 7, 8, 13, 16, 17, 32, 40, 48, 63, 64, 65})
      check_matmul(1, rows, pick(0, 20), columns);
  }
}

TEST(matmul_crosses_blocks) {
  check_matmul(3, 13, 37, 70);
  check_matmul(1, 7, 1100, 70);
  check_matmul(1, 310, 9, 33);
  check_matmul(1, 20, 17, 1100);
}

TEST(rows_that_share_cache_sets) {
  const Tensor a = random_tensor({149, 512}), b = random_tensor({512, 515}),
               out = random_tensor({149, 515});
  const Tensor packed = random_tensor({packed_size(512, 515)});
  pack_matrices(packed.data<float>(), b.view());
  matmul_packed(a.view(), packed.data<float>(), out.view(), {});
  // A sample of the results, since emulation is slow.
  for (int64_t i = 0; i < out.size(); i += 37) {
    double sum = 0;
    for (int64_t k = 0; k < 512; ++k) sum += 1.0 * at(a, {i / 515, k}) * at(b, {k, i % 515});
    if (!(std::abs(out.data<float>()[i] - sum) < 2e-4))
      fail(ErrorKind::runtime, "at ", i, ": expected ", sum);
  }
}

TEST(vector_times_matrix) {
  for (int i = 0; i < 6; ++i) {
    check_matmul(3, 1, pick(1, 40), pick(1, 200));
    check_matmul(1, 1, 1100, 21);
    check_matmul(1, 1, 11, 7000);
  }
}

TEST(few_rows_times_a_large_matrix) {
  for (int64_t rows : {2, 3, 4, 5, 24, 48}) {
    for (const Shape& order : {Shape{0, 1}, Shape{1, 0}}) {
      const int64_t depth = rows == 3 ? 530 : 35, columns = rows == 3 ? 33 : pick(500, 1100);
      const Tensor a = random_tensor({rows, 1, depth}), b = random_tensor({depth, columns}, order),
                   out = random_tensor({rows, 1, columns});
      const RandomFinish finish(out, 2);
      matmul(a.view(), b.view(), out.view(), finish.epilogue);
      expect_close(out, 2e-6, [&](const Shape& i) {
        double sum = 0;
        for (int64_t k = 0; k < depth; ++k) sum += 1.0 * at(a, {i[0], 0, k}) * at(b, {k, i[2]});
        return finish.apply(sum, i);
      });
    }
  }
  check_matmul(2, 3, 130, 140);
}

// A window, and the shapes that go with it.
struct Geometry {
  Window window;
  Shape input, output;

  Geometry(int axes, int64_t channels, int64_t outputs, bool plain_3x3, int64_t most = 8) {
    input = {pick(1, 2), channels};
    output = {input[0], outputs};
    window.pads.resize(2 * axes);
    for (int i = 0; i < axes; ++i) {
      window.kernel.push_back(plain_3x3 ? 3 : pick(1, 3));
      window.strides.push_back(plain_3x3 ? 1 : pick(1, 2));
      window.dilations.push_back(plain_3x3 ? 1 : pick(1, 2));
      const int64_t span = (window.kernel[i] - 1) * window.dilations[i] + 1;
      window.pads[i] = pick(0, window.kernel[i] / 2);
      window.pads[i + axes] = pick(0, window.kernel[i] / 2);
      input.push_back(span + pick(most / 2, most) / axes);
      output.push_back(
          (input.back() + window.pads[i] + window.pads[i + axes] - span) / window.strides[i] + 1);
    }
  }

  Tensor random_input() const {
    return pick(0, 1) ? random_tensor(input) : random_tensor(input, channels_last(input.size()));
  }
  Tensor random_output() const { return random_tensor(output, channels_last(output.size())); }

  // Calls `visit(tap, cell)` for the cells of an output's window that lie in the input.
  void for_each_cell(const Shape& index, FunctionRef<void(const Shape&, Shape)> visit) const {
    for_each_index(window.kernel, [&](const Shape& tap) {
      Shape cell = index;
      for (int i = 0; i < tap.size(); ++i) {
        cell[i + 2] =
            index[i + 2] * window.strides[i] + tap[i] * window.dilations[i] - window.pads[i];
        if (cell[i + 2] < 0 || cell[i + 2] >= input[i + 2]) return;
      }
      visit(tap, cell);
    });
  }
};

void check_conv(const Geometry& g, int64_t groups, ConvMethod method) {
  Filter filter{{g.output[1], g.input[1] / groups}, groups, method};
  filter.shape.append(g.window.kernel);
  const Tensor x = g.random_input(), weights = random_tensor(filter.shape), out = g.random_output();
  const Tensor packed = random_tensor({packed_size(filter)});
  const RandomFinish finish(out, 1);
  pack_filter(packed.data<float>(), weights.view(), filter);
  conv(x.view(), packed.data<float>(), filter, g.window, out.view(), finish.epilogue);
  expect_close(out, method == ConvMethod::winograd4 ? 1e-5 : 2e-6, [&](const Shape& index) {
    double sum = 0;
    g.for_each_cell(index, [&](const Shape& tap, Shape cell) {
      Shape entry = {index[1], 0};
      entry.append(tap);
      cell[1] = index[1] / (g.output[1] / groups) * filter.shape[1];
      for (; entry[1] < filter.shape[1]; ++entry[1], ++cell[1])
        sum += 1.0 * at(x, cell) * at(weights, entry);
    });
    return finish.apply(sum, index);
  });
}

TEST(direct_convolution) {
  for (int i = 0; i < 24; ++i) {
    const int64_t groups = i % 4 == 3 ? 3 : 1;
    check_conv(Geometry(1 + i % 3, groups * pick(1, 24), groups * pick(1, 24), false), groups,
               ConvMethod::direct);
  }
  check_conv(Geometry(2, 130, 5, true, 4), 1, ConvMethod::direct);
  check_conv(Geometry(1, 600, 3, false, 4), 1, ConvMethod::direct);
}

TEST(depthwise_convolution) {
  for (int64_t channels : {2, 7, 16, 37, 64, 5})
    check_conv(Geometry(1 + channels % 3, channels, channels, false, 14), channels,
               ConvMethod::depthwise);
}

TEST(convolution_in_narrow_groups) {
  for (int64_t width = 2; is_narrow_group(width); width *= 2) {
    for (int64_t groups : {2, 9})
      check_conv(Geometry(2, groups * width, groups * width, false), groups, ConvMethod::depthwise);
  }
}

void check_bf16_products() {
  const auto pairs_of = [](const Tensor& x, int axis) {
    Shape shape = x.shape();
    shape[axis] = ceil_div(shape[axis], 2);
    const Tensor pairs = random_tensor(shape, bf16_order(x.layout(), axis));
    round_to_bf16(x.view(), axis, pairs.view());
    return pairs;
  };
  const auto rounded = [](float x) -> double { return static_cast<float>(BFloat16(x)); };
  for (int64_t depth : {1, 2, 7, 32, 33, 63, 1101}) {
    const Tensor a = random_tensor({pick(1, 50), depth}), b = random_tensor({depth, pick(1, 70)});
    a.data<float>()[0] = 1 + 0x1p-8f, b.data<float>()[0] = 1 + 0x3p-8f;  // Ties.
    const Tensor out = random_tensor({a.shape()[0], b.shape()[1]});
    const Tensor packed = random_tensor({packed_size(ceil_div(depth, 2), b.shape()[1])});
    const RandomFinish finish(out, 1);
    pack_matrices(packed.data<float>(), pairs_of(b, 0).view());
    matmul_packed(pairs_of(a, 1).view(), packed.data<float>(), out.view(), finish.epilogue,
                  Elements::bf16);
    expect_close(out, 4e-6, [&](const Shape& i) {
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k)
        sum += rounded(at(a, {i[0], k})) * rounded(at(b, {k, i[1]}));
      return finish.apply(sum, i);
    });
  }
}

// With the CPU's instruction if it has one, and otherwise emulated.
TEST(bf16_products) {
  check_bf16_products();
  with_amx([] { check_bf16_products(); });
}

TEST(pairs_keep_special_values) {
  const uint32_t words[] = {0x7f800000, 0xff800000, 0x7f800001, 0xffffffff, 0x80000000, 0x7f7fffff};
  float floats[6], pairs[3];
  std::memcpy(floats, words, sizeof words);
  bf16_kernels().round(pairs, floats, 6);
  const uint16_t wanted[] = {0x7f80, 0xff80, 0x7fc0, 0xffff, 0x8000, 0x7f80};
  if (std::memcmp(pairs, wanted, sizeof wanted) != 0) fail(ErrorKind::runtime, "wrong bits");
}

TEST(winograd_convolution) {
  for (ConvMethod method : {ConvMethod::winograd2, ConvMethod::winograd4}) {
    for (int i = 0; i < 6; ++i) check_conv(Geometry(2, pick(1, 35), pick(1, 70), true), 1, method);
    check_conv(Geometry(2, 3, 2, true, 120), 1, method);
  }
}

TEST(pooling) {
  for (int i = 0; i < 12; ++i) {
    const int64_t channels = pick(1, 40);
    const Geometry g(1 + i % 3, channels, channels, false, 14);
    const Tensor x = g.random_input(), out = g.random_output();
    max_pool(x.view(), g.window, out.view());
    expect_close(out, 0, [&](const Shape& index) {
      double most = -HUGE_VAL;
      g.for_each_cell(
          index, [&](const Shape&, Shape cell) { most = std::max<double>(most, at(x, cell)); });
      return most;
    });
    const bool count_padding = i % 2;
    avg_pool(x.view(), g.window, count_padding, out.view());
    expect_close(out, 1e-6, [&](const Shape& index) {
      double sum = 0, count = 0;
      g.for_each_cell(index, [&](const Shape&, Shape cell) {
        sum += at(x, cell);
        ++count;
      });
      return sum / (count_padding ? element_count(g.window.kernel) : count);
    });
  }
}

TEST(attention_matches_its_definition) {
  for (int64_t keys : {1, 5, 16, 37, 70, 130, 530}) {
    const int64_t heads = 2, queries = keys > 200 ? 7 : pick(1, 70), depth = pick(1, 36),
                  width = pick(1, 70);
    const Shape order = {1, 0, 2};
    const Tensor q = random_tensor({heads, queries, depth}, order),
                 k = random_tensor({heads, keys, depth}, order);
    const Tensor v = random_tensor({heads, keys, width}), mask = random_tensor({keys}),
                 out = random_tensor({heads, queries, width}, order);
    const AttentionOptions options{0.25f, 0, keys % 3 == 1, ZeroRows::none};
    const View mask_view = mask.view();
    attention(q.view(), k.view(), v.view(), {&mask_view, 1}, options, out.view());

    std::vector<double> weights;
    expect_close(out, 3e-6, [&](const Shape& i) {
      if (i[2] == 0) weights.clear();
      for (int64_t j = 0; i[2] == 0 && j < (options.causal ? std::min(i[1] + 1, keys) : keys);
           ++j) {
        double score = 0;
        for (int64_t e = 0; e < depth; ++e)
          score += 1.0 * at(q, {i[0], i[1], e}) * at(k, {i[0], j, e});
        weights.push_back(std::exp(score * options.scale + at(mask, {j})));
      }
      double sum = 0, total = 0;
      for (int64_t j = 0; j < std::ssize(weights); ++j) {
        sum += weights[j] * at(v, {i[0], j, i[2]});
        total += weights[j];
      }
      return sum / total;
    });
  }
}

}  // namespace
}  // namespace alnico::testing
