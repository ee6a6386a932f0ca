// The kernels of language models: products with narrow weights, and attention over a cache.
#include "backends/cpu/kernels/cached_attention.h"
#include "backends/cpu/kernels/int8_matmul.h"
#include "backends/cpu/kernels/narrow_matmul.h"
#include "backends/cpu/kernels/simd.h"
#include "core/element.h"
#include "testing.h"

namespace alnico::testing {
namespace {

// Few rows and many take different kernels.
int64_t pick_rows() { return pick(0, 1) ? pick(1, 8) : pick(9, 70); }

// Rounds `x` to the type, and returns it in that type too.
Tensor rounded_to(DType dtype, const Tensor& x) {
  const Tensor narrow = Tensor::empty(dtype, x.shape());
  visit_dtype(dtype, [&]<class T>() {
    for (int64_t i = 0; i < x.size(); ++i) {
      narrow.data<T>()[i] = convert<T>(x.data<float>()[i]);
      x.data<float>()[i] = convert<float>(narrow.data<T>()[i]);
    }
  });
  return narrow;
}

void expect_product(const Tensor& out, const Tensor& x, const Tensor& weights) {
  const int64_t depth = x.shape()[1];
  expect_close(out, 1e-5, [&](const Shape& index) {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += double{x.data<float>()[index[0] * depth + k]} *
             weights.data<float>()[index[1] * depth + k];
    return sum;
  });
}

TEST(half_weights) {
  for (int i = 0; i < 16; ++i) {
    const int64_t rows = pick_rows(), depth = pick(1, i == 0 ? 2500 : 150), columns = pick(1, 60);
    const Tensor x = random_tensor({rows, depth}), weights = random_tensor({columns, depth}),
                 out = random_tensor({rows, columns});
    const Tensor stored = rounded_to(i % 2 ? DType::float16 : DType::bfloat16, weights);
    cpu::half_matmul(x.view(), stored.view(), false, out.view(), {});
    expect_product(out, x, weights);
  }
}

// Both operands are exact in bfloat16 here.
TEST(half_weights_on_matrix_units) {
  with_amx([] {
    for (int64_t depth : {1, 45, 1101}) {
      const Tensor x = random_tensor({pick(32, 70), depth}),
                   weights = random_tensor({pick(1, 70), depth}),
                   out = random_tensor({x.shape()[0], weights.shape()[0]});
      rounded_to(DType::bfloat16, x);
      cpu::half_matmul(x.view(), rounded_to(DType::bfloat16, weights).view(), true, out.view(), {});
      expect_product(out, x, weights);
    }
  });
}

// Activations that rounding to int8 leaves as they are: each 16 are integers that reach 127.
Tensor exact_activations(int64_t rows, int64_t depth) {
  const Tensor x = random_tensor({rows, depth});
  for (int64_t i = 0; i < x.size(); ++i) {
    const int64_t integer = i % 16 == 3 ? 127 * (2 * pick(0, 1) - 1) : pick(-127, 127);
    x.data<float>()[i] = std::ldexp(static_cast<float>(integer), -7);
  }
  return x;
}

void check_quantized(int bits, bool round_activations) {
  const int64_t group = 16 << pick(0, 2), groups = pick(1, 11), depth = group * groups;
  const int64_t rows = pick_rows(), columns = pick(1, 60);
  const bool has_offsets = pick(0, 1);
  const int largest = (1 << bits) - 1, zero_point = pick(0, 1) ? 1 << (bits - 1) : 0;

  const Tensor codes = Tensor::empty(DType::uint8, {columns, depth}),
               packed = Tensor::empty(DType::uint8, {columns, depth * bits / 8});
  const Tensor scales = random_tensor({columns, groups}),
               offsets = random_tensor({columns, groups});
  const Tensor stored_scales = rounded_to(DType::float16, scales);
  const Tensor weights = random_tensor({columns, depth});
  for (int64_t i = 0; i < codes.size(); ++i) {
    // Half lie at the top of the range, where 16-bit sums would saturate.
    const int code = codes.data<uint8_t>()[i] = pick(0, 1) ? largest : pick(0, largest);
    weights.data<float>()[i] = (code - zero_point) * scales.data<float>()[i / group] +
                               (has_offsets ? offsets.data<float>()[i / group] : 0);
  }
  cpu::pack_codes(codes.view(), bits, packed.view());

  const auto per_group = [](const Tensor& values) {
    return cpu::QuantizedMatrix::PerGroup{cpu::Readable::contiguous(values.view()), {}};
  };
  const cpu::QuantizedMatrix matrix(packed.view(), bits, zero_point, per_group(stored_scales),
                                    has_offsets ? std::optional(per_group(offsets)) : std::nullopt);
  const Tensor x = exact_activations(rows, depth), out = random_tensor({rows, columns});
  cpu::quantized_matmul(x.view(), matrix, round_activations, out.view(), {});
  expect_product(out, x, weights);
}

TEST(quantized_weights) {
  for (const cpu::Int8Kernels* kernels : cpu::usable_int8_kernels()) {
    if (kernels->quantized->lanes != cpu::simd().lanes) continue;
    cpu::force_int8_kernels(kernels);
    for (int bits : {2, 3, 4, 5, 6, 8}) {
      for (int i = 0; i < 8; ++i) check_quantized(bits, i % 4 != 0);
    }
  }
  cpu::force_int8_kernels(nullptr);
}

void check_cached_attention(DType dtype) {
  const int64_t groups = pick(1, 2), heads = groups * pick(1, 5), depth = pick(1, 70);
  const int64_t fresh = pick(0, 1) ? 1 : pick(2, 40), start = pick(0, 150);
  const int64_t capacity = start + fresh + pick(0, 9), window = pick(0, 1) ? capacity : pick(1, 40);
  const Tensor query = random_tensor({heads, fresh, depth}), out = random_tensor(query.shape());
  const Tensor keys = random_tensor({groups, capacity, depth}),
               values = random_tensor(keys.shape());
  // Whatever lies beyond the tokens must not be read.
  for_each_index(keys.shape(), [&](const Shape& index) {
    const int64_t i = (index[0] * capacity + index[1]) * depth + index[2];
    if (index[1] >= start + fresh) keys.data<float>()[i] = values.data<float>()[i] = NAN;
  });
  const Tensor stored_keys = rounded_to(dtype, keys), stored_values = rounded_to(dtype, values);
  const Tensor starts = Tensor::empty(DType::int64, {});
  *starts.data<int64_t>() = start;
  const float scale = 1 / std::sqrt(static_cast<float>(depth));
  cpu::cached_attention(query.view(), stored_keys.view(), stored_values.view(), starts.view(),
                        scale, window, out.view());

  std::vector<double> weights;
  expect_close(out, 1e-5, [&](const Shape& index) {
    const int64_t group = index[0] / (heads / groups), last = start + index[1];
    const int64_t first = std::max<int64_t>(last - window + 1, 0);
    if (index[2] == 0) {
      weights.clear();
      for (int64_t j = first; j <= last; ++j) {
        double score = 0;
        for (int64_t e = 0; e < depth; ++e)
          score += double{at(query, {index[0], index[1], e})} * at(keys, {group, j, e});
        weights.push_back(std::exp(score * scale));
      }
    }
    double sum = 0, total = 0;
    for (int64_t j = first; j <= last; ++j) {
      sum += weights[j - first] * at(values, {group, j, index[2]});
      total += weights[j - first];
    }
    return sum / total;
  });
}

TEST(attention_over_a_cache) {
  for (DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
    for (int i = 0; i < 5; ++i) check_cached_attention(dtype);
  }
}

}  // namespace
}  // namespace alnico::testing
