// The composites of transformers, which the CPU runs whole in float32.
#include <cmath>

#include "backends/cpu/kernel.h"
#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/simd.h"
#include "core/arrangement.h"
#include "core/threads.h"
#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/normalization.h"
#include "ops/norms.h"

namespace alnico::cpu {
namespace {

// Calls `body(out, x, length)` for each row of two operands that are dense in the same order.
template <class Body>
void for_each_row(const View& out, const View& x, int64_t length, Body body) {
  parallel_for(x.size() / length, 2 * length, [&](int64_t first, int64_t last) {
    for (int64_t row = first; row < last; ++row)
      body(out.data<float>() + row * length, x.data<float>() + row * length, length);
  });
}

// How many elements lie inside `axis`, when a shape is nested in `order`.
int64_t inner_count(const Shape& shape, const Shape& order, int64_t axis) {
  int64_t count = 1;
  for (int i = order.size() - 1; order[i] != axis; --i) count *= shape[order[i]];
  return count;
}

// As the input lies, unless that would leave most of each vector empty.
Shape softmax_order(Views inputs, const Attrs& attrs, const Shape& shape) {
  const int axis = attrs["axis"].integer();
  const Shape order = inputs[0].memory_order();
  const int64_t columns = inner_count(shape, order, axis);
  const bool is_narrow = columns > 1 && columns < std::min<int64_t>(simd().lanes / 2, shape[axis]);
  return is_narrow || axis == shape.size() - 1 ? with_innermost(axis, shape.size()) : order;
}

void run_softmax(const Launch& launch) {
  constexpr int64_t kCachedElements = 32 << 10;
  const View& out = launch.outputs[0];
  const int axis = launch.attrs["axis"].integer();
  const Shape order = softmax_order(launch.inputs, launch.attrs, out.shape);
  const Readable x = Readable::in_order(launch.inputs[0], order);
  const int64_t length = x.shape[axis], columns = inner_count(x.shape, order, axis);
  if (columns == 1) return for_each_row(out, x, length, simd().softmax);
  // Strips stay in L2 if they can do so with rows long enough to prefetch.
  const int64_t width =
      std::clamp(kCachedElements / length / 16 * 16, kSoftmaxColumns / 4, kSoftmaxColumns);
  const int64_t strips = ceil_div(columns, width);
  const auto run = [&](int64_t first, int64_t last) {
    for (int64_t task = first; task < last; ++task) {
      const int64_t left = task % strips * width, at = task / strips * length * columns + left;
      simd().softmax_columns(out.data<float>() + at, x.data<float>() + at, length, columns,
                             std::min(width, columns - left));
    }
  };
  parallel_for(x.size() / (length * columns) * strips, 2 * length * std::min(width, columns), run);
}

bool accepts_norm(const Call& call) {
  const Dims row = call[0].shape().slice(call.attr("axis").integer(), call[0].rank());
  return is_float32(call) && std::all_of(call.inputs.begin() + 1, call.inputs.end(),
                                         [&](const Value& v) { return v.shape() == row; });
}

void run_layer_norm(const Launch& launch) {
  SmallVector<Readable, 2> parameters;
  for (const View& parameter : launch.inputs.subspan(1))
    parameters.push_back(Readable::contiguous(parameter));
  const auto parameter = [&](int i) {
    return i < parameters.size() ? parameters[i].data<float>() : nullptr;
  };
  const auto eps = static_cast<float>(launch.attrs["eps"].real());
  const Readable rows = Readable::contiguous(launch.inputs[0]);
  const Shape row = rows.shape.slice(launch.attrs["axis"].integer(), rows.rank());
  for_each_row(launch.outputs[0], rows, element_count(row),
               [&](float* out, const float* x, int64_t length) {
                 simd().layer_norm(out, x, length, parameter(0), parameter(1), eps);
               });
}

void run_rms_norm(const Launch& launch) {
  std::optional<Readable> weight;
  if (launch.inputs.size() > 1) weight = Readable::contiguous(launch.inputs[1]);
  const auto eps = static_cast<float>(launch.attrs["eps"].real());
  const Readable rows = Readable::contiguous(launch.inputs[0]);
  const Shape row = rows.shape.slice(launch.attrs["axis"].integer(), rows.rank());
  for_each_row(launch.outputs[0], rows, element_count(row),
               [&](float* out, const float* x, int64_t length) {
                 simd().rms_norm(out, x, length, weight ? weight->data<float>() : nullptr, eps);
               });
}

void run_layer_norm_gradient(const Launch& launch) {
  const auto& [inputs, outputs, attrs, epilogue] = launch;
  const Readable x = Readable::contiguous(inputs[0]), g = Readable::contiguous(inputs[1]);
  std::optional<Readable> weight;
  if (inputs.size() > 2) weight = Readable::contiguous(inputs[2]);
  // Chunks of rows are summed apart, and then in order.
  const int64_t length = outputs[1].size(), rows = x.size() / length;
  const int64_t chunk = std::max<int64_t>(std::sqrt(rows), 16), chunks = ceil_div(rows, chunk);
  const auto eps = static_cast<float>(attrs["eps"].real());
  std::vector<float> sums(std::max<int64_t>(chunks, 1) * 2 * length);
  parallel_for(chunks, 4 * chunk * length,
               [&, out = outputs[0].data<float>()](int64_t first, int64_t last) {
                 for (int64_t row = first * chunk; row < std::min(last * chunk, rows); ++row) {
                   const int64_t at = row * length;
                   simd().layer_norm_gradient(out + at, sums.data() + row / chunk * 2 * length,
                                              x.data<float>() + at, g.data<float>() + at, length,
                                              weight ? weight->data<float>() : nullptr, eps);
                 }
               });
  for (int64_t i = 1; i < chunks; ++i) {
    for (int64_t j = 0; j < 2 * length; ++j) sums[j] += sums[i * 2 * length + j];
  }
  std::copy_n(sums.data(), length, outputs[1].data<float>());
  std::copy_n(sums.data() + length, length, outputs[2].data<float>());
}

AttentionOptions options_of(const Attrs& attrs) {
  return {static_cast<float>(attrs["scale"].real()), static_cast<float>(attrs["fill"].real()),
          attrs["causal"].flag(), attrs["zero_rows"].as<ZeroRows>(),
          attrs["round_activations"].flag()};
}

void run_attention(const Launch& launch) {
  const Views in = launch.inputs;
  attention(in[0], in[1], in[2], in.subspan(3), options_of(launch.attrs), launch.outputs[0]);
}

void run_attention_gradient(const Launch& launch) {
  const Views in = launch.inputs;
  attention_gradient(in[0], in[1], in[2], in.back(), in.subspan(3, in.size() - 4),
                     options_of(launch.attrs), launch.outputs);
}

Shape attention_order(Views inputs, const Attrs&, const Shape& result) {
  return order_with_rows(inputs[0], result.size());
}

double attention_flops(Views inputs, const Attrs&) {
  const Shape& key = inputs[1].shape;
  const double width = std::max<int64_t>(inputs[2].shape.back(), 1);
  return 2.0 * key[key.size() - 2] * (key.back() + width) / width;
}

constexpr Kernel kAttention = {.accepts = is_float32,
                               .run = run_attention,
                               .order = attention_order,
                               .flops = attention_flops};

const Registration layers_operations = {
    {ops::softmax,
     {.accepts = is_float32,
      .run = run_softmax,
      .order = softmax_order,
      .flops = [](Views, const Attrs&) { return 5.0; }}},
    {ops::layer_norm,
     {.accepts = accepts_norm,
      .run = run_layer_norm,
      .flops = [](Views, const Attrs&) { return 7.0; }}},
    {ops::rms_norm,
     {.accepts = accepts_norm,
      .run = run_rms_norm,
      .flops = [](Views, const Attrs&) { return 4.0; }}},
    {ops::layer_norm_gradient,
     {.accepts = is_float32,
      .run = run_layer_norm_gradient,
      .flops = [](Views, const Attrs&) { return 16.0; }}},
    {ops::attention_gradient,
     {.accepts = is_float32,
      .run = run_attention_gradient,
      .order = attention_order,
      .flops = [](Views inputs,
                  const Attrs& attrs) { return 2.5 * attention_flops(inputs, attrs); }}},
    {ops::attention, kAttention},
    {ops::biased_attention, kAttention},
};

}  // namespace
}  // namespace alnico::cpu
