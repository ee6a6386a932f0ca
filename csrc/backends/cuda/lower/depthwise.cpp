#include "backends/cuda/lower/depthwise.h"

#include "backends/cuda/writer.h"

namespace alnico::cuda {
namespace {

constexpr int kChannelsPerThread = 4;
// A thread holds the inputs of its outputs along one row, and has registers for so many.
constexpr int64_t kMostSpan = 40;

bool is_depthwise(const Dims& filter, const Dim& groups) {
  return filter.size() <= 4 && filter[0] == groups && filter[1] == 1 && groups != 1;
}

// Along one spatial axis.
struct Window {
  int64_t inputs = 1, outputs = 1, taps = 1, stride = 1, dilation = 1, pad = 0, filter_step = 0;

  int64_t span(int64_t count) const { return (count - 1) * stride + (taps - 1) * dilation + 1; }
};

// A transposed convolution of stride 1 is a plain one with its filter reversed.
std::optional<Operand> add_depthwise(Lowering& lowering, const Site& site, bool is_transposed) {
  const Layout& result = site.results[0];
  const Shape& filter_shape = site.inputs[1].layout.shape;
  const Dim& groups = site.attrs["groups"].dim();
  if (!is_depthwise(to_dims(filter_shape), groups)) return {};

  const int rank = result.rank();
  Window windows[2];  // Down and across. A signal has only the second.
  for (int axis = 2; axis < rank; ++axis) {
    const auto setting = [&](const char* name) { return site.attrs[name].integers()[axis - 2]; };
    windows[axis + 2 - rank] = {site.inputs[0].layout.shape[axis],
                                result.shape[axis],
                                filter_shape[axis],
                                setting("strides"),
                                setting("dilations"),
                                setting("pads")};
  }
  auto& [down, across] = windows;
  constexpr int64_t kLongRun = 8, kShortRun = 4;
  const int64_t run = across.stride == 1 && across.outputs > kLongRun ? kLongRun : kShortRun;
  if (across.span(run) > kMostSpan || (is_transposed && down.stride * across.stride != 1))
    return {};

  const Operand x = lowering.in_channels_last(site.inputs[0]),
                out = lowering.new_image(result.dtype, result.shape);
  Operand filter = lowering.dense(site.inputs[1], filter_order(to_dims(filter_shape), groups));
  for (int axis = 2; axis < rank; ++axis) {
    Window& window = windows[axis + 2 - rank];
    if (is_transposed) {
      filter.layout = filter.layout.sliced(axis, window.taps - 1, window.taps, -1);
      window.pad = window.span(1) - 1 - window.pad;
    }
    window.filter_step = filter.layout.strides[axis];
  }

  const int64_t channels = result.shape[1], runs = ceil_div(across.outputs, run);
  const int width = channels % kChannelsPerThread == 0 ? kChannelsPerThread : 1;
  Writer w(lowering, "depthwise.cuh");
  const std::string shape =
      braced({w.count(channels / width), w.count(runs), w.count(down.outputs),
              w.number(across.outputs), w.number(down.inputs), w.number(across.inputs),
              w.number(down.pad), w.number(across.pad), w.number(down.taps), w.number(down.stride),
              w.number(down.dilation), w.number(down.filter_step), w.number(across.filter_step)});
  const std::string body = call(
      "depthwise",
      {cat(width), cat(run), cat(across.taps), cat(across.stride), cat(across.dilation),
       boolean(site.low.has_value())},
      {w.input(x), w.input(filter), site.bias ? w.input(lowering.row_major(*site.bias)) : "nullptr",
       site.residual ? w.input(lowering.in_channels_last(*site.residual)) : "nullptr",
       w.output(out), shape});
  Step step = w.for_each(result.shape[0] * down.outputs * runs * channels / width, body);
  step.flops = 2.0 * result.size() * down.taps * across.taps;
  lowering.add(std::move(step));
  return out;
}

}  // namespace

std::optional<Operand> try_depthwise(Lowering& lowering, const Site& site) {
  return add_depthwise(lowering, site, false);
}

std::optional<Operand> try_transposed_depthwise(Lowering& lowering, const Site& site) {
  return add_depthwise(lowering, site, true);
}

Shape filter_order(const Dims& filter, const Dim& groups) {
  return with_innermost(is_depthwise(filter, groups) ? 0 : 1, filter.size());
}

}  // namespace alnico::cuda
