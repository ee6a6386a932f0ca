// The composites of transformers, which the CPU runs whole in float32.
#include <cmath>

#include "backends/cpu/kernel.h"
#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/simd.h"
#include "core/threads.h"
#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/normalization.h"

namespace alnico::cpu {
namespace {

// Calls `body(out, x, length)` for each row that the axes from "axis" on make up.
template <class Body>
void for_each_row(const Launch& launch, Body body) {
  const Readable x = Readable::contiguous(launch.inputs[0]);
  const int64_t length = element_count(x.shape.slice(launch.attrs["axis"].integer(), x.rank()));
  parallel_for(x.size() / length, 2 * length, [&](int64_t first, int64_t last) {
    for (int64_t row = first; row < last; ++row) {
      body(launch.outputs[0].data<float>() + row * length, x.data<float>() + row * length, length);
    }
  });
}

bool accepts_softmax(const Call& call) {
  return is_float32(call) && call.attr("axis").integer() == call[0].rank() - 1;
}

bool accepts_layer_norm(const Call& call) {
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
  for_each_row(launch, [&](float* out, const float* x, int64_t length) {
    simd().layer_norm(out, x, length, parameter(0), parameter(1), eps);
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
  const std::string& rows = attrs["zero_rows"].text();
  return {static_cast<float>(attrs["scale"].real()), static_cast<float>(attrs["fill"].real()),
          attrs["causal"].flag(),
          rows == "masked" ? ZeroRows::masked
          : rows == "nan"  ? ZeroRows::nan
                           : ZeroRows::none};
}

void run_attention(const Launch& launch) {
  const Views in = launch.inputs;
  attention(in[0], in[1], in[2], in.size() > 3 ? &in[3] : nullptr, options_of(launch.attrs),
            launch.outputs[0]);
}

void run_attention_gradient(const Launch& launch) {
  const Views in = launch.inputs;
  attention_gradient(in[0], in[1], in[2], in.back(), in.size() > 4 ? &in[3] : nullptr,
                     options_of(launch.attrs), launch.outputs);
}

// As the queries lie, so that merging the heads again is only a view.
Shape attention_order(Views inputs, const Attrs&, const Shape& result) {
  const Shape order = inputs[0].memory_order();
  return order.size() == result.size() && order.back() == result.size() - 1
             ? order
             : axis_range(0, result.size());
}

double attention_flops(Views inputs, const Attrs&) {
  const Shape& key = inputs[1].shape;
  const double width = std::max<int64_t>(inputs[2].shape.back(), 1);
  return 2.0 * key[key.size() - 2] * (key.back() + width) / width;
}

const Registration registration = {
    {ops::softmax,
     {.accepts = accepts_softmax,
      .run = [](const Launch& l) { for_each_row(l, simd().softmax); },
      .flops = [](Views, const Attrs&) { return 5.0; }}},
    {ops::layer_norm,
     {.accepts = accepts_layer_norm,
      .run = run_layer_norm,
      .flops = [](Views, const Attrs&) { return 7.0; }}},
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
    {ops::attention,
     {.accepts = is_float32,
      .run = run_attention,
      .order = attention_order,
      .flops = attention_flops}},
};

}  // namespace
}  // namespace alnico::cpu
