#include "backends/cuda/lower/depthwise.h"

#include "backends/cuda/writer.h"

namespace alnico::cuda {
namespace {

constexpr int kChannelsPerThread = 4;
// A thread holds the inputs of its outputs along one row, and has registers for so many.
constexpr int64_t kMostSpan = 40;
constexpr int64_t kLongRun = 8, kShortRun = 4;
// For the gradient by the filter. More threads would leave more parts to add, but one that took
// more runs would lose accuracy.
constexpr int64_t kSummingThreads = 1 << 16, kMostRunsPerThread = 256;
// Its thread also holds a sum for each tap of a row.
constexpr int64_t kMostSummedTaps = 16;

bool is_depthwise(const Dims& filter, const Dim& groups) {
  return filter.size() <= 4 && filter[0] == groups && filter[1] == 1 && groups != 1;
}

// Along one spatial axis.
struct Window {
  int64_t inputs = 1, outputs = 1, taps = 1, stride = 1, dilation = 1, pad = 0, filter_step = 0;

  int64_t span(int64_t count) const { return (count - 1) * stride + (taps - 1) * dilation + 1; }
};

// How threads share a convolution from x to y.
struct Depthwise {
  Window windows[2];  // Down and across. A signal has only the second.
  int64_t images, channels;

  Depthwise(const Attrs& attrs, const Shape& x, const Shape& filter, const Shape& y)
      : images(y[0]), channels(y[1]) {
    for (int axis = 2; axis < y.size(); ++axis) {
      const auto setting = [&](const char* name) { return attrs[name].integers()[axis - 2]; };
      windows[axis + 2 - y.size()] = {
          x[axis],        y[axis], filter[axis], setting("strides"), setting("dilations"),
          setting("pads")};
    }
  }

  const Window& down() const { return windows[0]; }
  const Window& across() const { return windows[1]; }
  // The neighbouring outputs and the channels that a thread takes at once.
  int64_t run() const {
    return across().stride == 1 && across().outputs > kLongRun ? kLongRun : kShortRun;
  }
  int width() const { return channels % kChannelsPerThread == 0 ? kChannelsPerThread : 1; }
  bool fits_registers() const { return across().span(run()) <= kMostSpan; }
  int64_t runs_in_row() const { return ceil_div(across().outputs, run()); }
  int64_t runs() const { return images * down().outputs * runs_in_row(); }
  double flops() const {
    return 2.0 * images * channels * down().outputs * across().outputs * down().taps *
           across().taps;
  }

  // As in kernels/depthwise.cuh.
  std::string shape(Writer& w) const {
    const auto& [down, across] = windows;
    return cat("DepthwiseShape<",
               join(Shape{width(), run(), across.taps, across.stride, across.dilation}), ">",
               braced({w.count(channels / width()), w.count(runs_in_row()), w.count(down.outputs),
                       w.number(across.outputs), w.number(down.inputs), w.number(across.inputs),
                       w.number(down.pad), w.number(across.pad), w.number(down.taps),
                       w.number(down.stride), w.number(down.dilation), w.number(down.filter_step),
                       w.number(across.filter_step)}));
  }
};

// A transposed convolution of stride 1 is a plain one with its filter reversed.
std::optional<Operand> add_depthwise(Lowering& lowering, const Site& site, bool is_transposed) {
  const Layout& result = site.results[0];
  const Shape& filter_shape = site.inputs[1].layout.shape;
  const Dim& groups = site.attrs["groups"].dim();
  if (!is_depthwise(to_dims(filter_shape), groups)) return {};
  Depthwise work(site.attrs, site.inputs[0].layout.shape, filter_shape, result.shape);
  if (!work.fits_registers() || (is_transposed && work.down().stride * work.across().stride != 1))
    return {};

  const int rank = result.rank();
  const Operand x = lowering.in_channels_last(site.inputs[0]),
                out = lowering.new_image(result.dtype, result.shape);
  Operand filter = lowering.dense(site.inputs[1], filter_order(to_dims(filter_shape), groups));
  for (int axis = 2; axis < rank; ++axis) {
    Window& window = work.windows[axis + 2 - rank];
    if (is_transposed) {
      filter.layout = filter.layout.sliced(axis, window.taps - 1, window.taps, -1);
      window.pad = window.span(1) - 1 - window.pad;
    }
    window.filter_step = filter.layout.strides[axis];
  }

  Writer w(lowering, "depthwise.cuh");
  const std::string body = call(
      "depthwise", {boolean(site.low.has_value())},
      {w.input(x), w.input(filter), site.bias ? w.input(lowering.row_major(*site.bias)) : "nullptr",
       site.residual ? w.input(lowering.in_channels_last(*site.residual)) : "nullptr",
       w.output(out), work.shape(w)});
  Step step = w.for_each(work.runs() * work.channels / work.width(), body);
  step.flops = work.flops();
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

std::optional<Operand> try_depthwise_weight_gradient(Lowering& lowering, const Site& site) {
  const Layout& result = site.results[0];
  const Dim& groups = site.attrs["groups"].dim();
  if (!is_depthwise(to_dims(result.shape), groups)) return {};
  const Depthwise work(site.attrs, site.inputs[0].layout.shape, result.shape,
                       site.inputs[1].layout.shape);
  if (!work.fits_registers() || work.across().taps > kMostSummedTaps) return {};

  const int64_t threads_per_part = work.down().taps * work.channels / work.width();
  const int64_t runs_per_part =
      std::min(ceil_div(work.runs() * threads_per_part, kSummingThreads), kMostRunsPerThread);
  const int64_t count = ceil_div(work.runs(), runs_per_part);
  const Operand parts =
      lowering.temporary(Layout::contiguous(DType::float32, {count, result.size()}));
  Writer w(lowering, "depthwise.cuh");
  Step step = w.for_each(count * threads_per_part,
                         call("depthwise_weight_gradient", {},
                              {w.input(lowering.in_channels_last(site.inputs[0])),
                               w.input(lowering.in_channels_last(site.inputs[1])), w.output(parts),
                               w.count(work.runs()), w.count(runs_per_part), work.shape(w)}));
  step.flops = work.flops();
  lowering.add(std::move(step));

  Loop all_parts(parts.layout.shape);
  const int part = all_parts.load(parts);
  const Operand sums =
      add_reduction(lowering, std::move(all_parts), part, ops::Reduce::sum, {0}, {0, 1});
  const Layout layout =
      Layout::dense(result.dtype, result.shape, filter_order(to_dims(result.shape), groups));
  const Operand out = lowering.temporary(layout);
  Loop rounding(layout.shape);
  const int sum = rounding.load(sums.with({DType::float32, layout.shape, layout.strides}));
  const int rounded = rounding.compute(layout.dtype, "a", {sum});
  lowering.add(map_step(std::move(rounding), rounded, out));
  return out;
}

Shape filter_order(const Dims& filter, const Dim& groups) {
  return with_innermost(is_depthwise(filter, groups) ? 0 : 1, filter.size());
}

}  // namespace alnico::cuda
