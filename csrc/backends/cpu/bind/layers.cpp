// The composites of transformers, which the CPU runs whole in float32.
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

void run_attention(const Launch& launch) {
  const auto& [inputs, outputs, attrs, epilogue] = launch;
  const std::string& rows = attrs["zero_rows"].text();
  const AttentionOptions options{static_cast<float>(attrs["scale"].real()),
                                 static_cast<float>(attrs["fill"].real()), attrs["causal"].flag(),
                                 rows == "masked" ? ZeroRows::masked
                                 : rows == "nan"  ? ZeroRows::nan
                                                  : ZeroRows::none};
  attention(inputs[0], inputs[1], inputs[2], inputs.size() > 3 ? &inputs[3] : nullptr, options,
            outputs[0]);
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
    {ops::attention,
     {.accepts = is_float32,
      .run = run_attention,
      .order = attention_order,
      .flops = attention_flops}},
};

}  // namespace
}  // namespace alnico::cpu
