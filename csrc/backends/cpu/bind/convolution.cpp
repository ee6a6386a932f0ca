#include "ops/convolution.h"

#include "backends/cpu/kernel.h"
#include "backends/cpu/kernels/bf16.h"
#include "backends/cpu/kernels/channelwise.h"
#include "backends/cpu/kernels/int8_layers.h"
#include "backends/cpu/packing.h"

namespace alnico::cpu {
namespace {

Shape kernel_of(const Shape& filter) { return filter.slice(2, filter.size()); }

Window pool_window(const Attrs& attrs) { return window_of(attrs, attrs["kernel"].integers()); }

void run_conv(const Launch& launch) {
  const View& weights = launch.inputs[1];
  conv(launch.inputs[0], weights, launch.attrs["groups"].integer(),
       window_of(launch.attrs, kernel_of(weights.shape)), launch.outputs[0], launch.epilogue);
}

void run_weight_gradient(const Launch& launch) {
  const View& out = launch.outputs[0];
  conv_weight_gradient(launch.inputs[0], launch.inputs[1], launch.attrs["groups"].integer(),
                       window_of(launch.attrs, kernel_of(out.shape)), out);
}

void run_packed_conv(const Launch& launch) {
  const Filter filter = filter_of(launch.attrs);
  conv(launch.inputs[0], launch.inputs[1].data<float>(), filter,
       window_of(launch.attrs, kernel_of(filter.shape)), launch.outputs[0], launch.epilogue);
}

bool is_bf16(const Attrs& attrs) { return filter_of(attrs).method == ConvMethod::bf16; }

const char* method_name(const Attrs& attrs) {
  constexpr const char* kNames[] = {"direct", "depthwise", "winograd2", "winograd4"};
  return is_bf16(attrs) ? bf16_method() : kNames[attrs["method"].integer()];
}

// Each band reads all the weights, so those must stay in the cache beside it.
bool suits_bands(const Attrs& attrs) {
  constexpr int64_t kMostWeights = 32 << 10;
  const Filter filter = filter_of(attrs);
  const bool is_pointwise =
      filter.method == ConvMethod::direct && element_count(kernel_of(filter.shape)) == 1;
  return filter.shape.size() == 4 && element_count(filter.shape) <= kMostWeights &&
         (is_pointwise || filter.method == ConvMethod::depthwise);
}

Shape order(Views, const Attrs&, const Shape& result) { return channels_last(result.size()); }
double filter_flops(const Shape& filter) {
  return 2.0 * element_count(filter.slice(1, filter.size()));
}
std::optional<int> channel_axis(const Call&) { return 1; }

Kernel pool(void (*run)(const Launch&), bool writes_slices = true) {
  return {
      .accepts = [](const Call& call) { return is_float32(call) && call[0].rank() <= 5; },
      .run = run,
      .order = order,
      .flops = [](Views,
                  const Attrs& attrs) { return 1.0 * element_count(attrs["kernel"].integers()); },
      .writes_slices = writes_slices};
}

Kernel max_pool_kernel() {
  Kernel kernel = pool([](const Launch& l) {
    (l.inputs[0].dtype == DType::float32 ? max_pool : int8_max_pool)(
        l.inputs[0], pool_window(l.attrs), l.outputs[0]);
  });
  kernel.accepts = [](const Call& call) {
    return (is_float32(call) || size_of(call[0].dtype()) == 1) && call[0].rank() <= 5;
  };
  return kernel;
}

const Registration convolution_operations = {
    {ops::conv,
     {.accepts = is_float32,
      .run = run_conv,
      .order = order,
      .flops = [](Views inputs, const Attrs&) { return filter_flops(inputs[1].shape); },
      .bias_axis = channel_axis,
      .writes_slices = true}},
    {packed_conv_op,
     {.run = run_packed_conv,
      .order = order,
      .method = method_name,
      .flops =
          [](Views, const Attrs& attrs) {
            return filter_flops(attrs["shape"].integers()) * (is_bf16(attrs) ? 2 : 1);
          },
      .bias_axis = channel_axis,
      .writes_slices = true,
      .suits_bands = suits_bands}},
    {ops::conv_weight_gradient,
     {.accepts = is_float32,
      .run = run_weight_gradient,
      .order = order,
      .flops =
          [](Views inputs, const Attrs&) {
            return 2.0 * inputs[1].size() / std::max<int64_t>(inputs[1].shape[1], 1);
          }}},
    {ops::max_pool_gradient, pool(
                                 [](const Launch& l) {
                                   max_pool_gradient(l.inputs[0], l.inputs[1], pool_window(l.attrs),
                                                     l.outputs[0]);
                                 },
                                 false)},
    {pack_filter_op,
     {.run =
          [](const Launch& l) {
            pack_filter(l.outputs[0].data<float>(), l.inputs[0], filter_of(l.attrs));
          }}},
    {ops::max_pool, max_pool_kernel()},
    {ops::avg_pool, pool([](const Launch& l) {
       avg_pool(l.inputs[0], pool_window(l.attrs), l.attrs["count_include_pad"].flag(),
                l.outputs[0]);
     })},
};

}  // namespace
}  // namespace alnico::cpu
