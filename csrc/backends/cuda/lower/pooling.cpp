// Pooling, and the gradient of max pooling.
#include "backends/cuda/writer.h"
#include "ops/convolution.h"

namespace alnico::cuda {
namespace {

// Defines `axes`, for windows over x at the positions of `pooled`.
std::string pool_axes(Writer& w, const Attrs& attrs, const Layout& x, const Shape& pooled) {
  std::vector<std::string> axes;
  for (int a = 0; a + 2 < x.rank(); ++a) {
    const auto setting = [&](const char* name) { return w.number(attrs[name].integers()[a]); };
    axes.push_back(braced({w.number(pooled[a + 2]), setting("kernel"), setting("strides"),
                           setting("dilations"), setting("pads"), w.number(x.shape[a + 2]),
                           w.number(x.strides[a + 2])}));
  }
  return cat("const PoolAxis axes[] = {", join(axes), "};\n");
}

// Calls a function of kernels/pool.cuh for each window. `more(writer)` gives its last arguments.
void add_windows(Lowering& lowering, std::string_view function, const Attrs& attrs,
                 const Operand& x, const Operand& out, FunctionRef<std::string(Writer&)> more) {
  const int64_t channels = x.layout.shape[1];
  const int width = pack_width(x.layout.dtype, channels);
  Writer w(lowering, "pool.cuh");
  const std::string axes = pool_axes(w, attrs, x.layout, out.layout.shape);
  lowering.add(w.for_each(out.layout.size() / width,
                          axes + call(function, {cat(width)},
                                      {w.input(x), w.output(out), w.count(channels / width),
                                       w.number(x.layout.strides[0]), "axes" + more(w)})));
}

constexpr auto nothing_more = [](Writer&) { return ""; };

Operands lower_max_pool(Lowering& lowering, Site& site) {
  const Operand out = lowering.new_image(site.results[0].dtype, site.results[0].shape);
  add_windows(lowering, "max_pool", site.attrs, lowering.in_channels_last(site.inputs[0]), out,
              nothing_more);
  return {out};
}

Operands lower_avg_pool(Lowering& lowering, Site& site) {
  const Operand out = lowering.new_image(site.results[0].dtype, site.results[0].shape);
  add_windows(lowering, "avg_pool", site.attrs, lowering.in_channels_last(site.inputs[0]), out,
              [&](Writer& w) {
                std::vector<std::string> counted;
                for (int64_t pad : site.attrs["pads"].integers())
                  counted.push_back(w.number(site.attrs["count_include_pad"].flag() ? pad : 0));
                return cat(", {", join(counted), "}");
              });
  return {out};
}

// Large windows, and those that just tile the input, are quicker as a reduction, which also fuses.
bool accepts_avg_pool(const Call& call) {
  constexpr int64_t kMostCells = 256;
  const Dims &kernel = call.attr("kernel").dims(), &pads = call.attr("pads").dims();
  const bool tiles = call.attr("strides").dims() == kernel && pads == Dims(pads.size(), 0);
  return is_narrow_float(call) && !tiles && !surely_less(kMostCells, product(kernel));
}

Operands lower_max_pool_gradient(Lowering& lowering, Site& site) {
  const Operand x = lowering.in_channels_last(site.inputs[0]),
                cotangents = lowering.in_channels_last(site.inputs[1]);
  const Operand winners = lowering.new_image(DType::int32, cotangents.layout.shape),
                out = lowering.new_image(x.layout.dtype, x.layout.shape);
  add_windows(lowering, "find_winners", site.attrs, x, winners, nothing_more);

  const int64_t channels = x.layout.shape[1];
  const int width = pack_width(x.layout.dtype, channels);
  Writer w(lowering, "pool.cuh");
  const std::string axes = pool_axes(w, site.attrs, x.layout, cotangents.layout.shape);
  lowering.add(w.for_each(out.layout.size() / width,
                          axes + call("max_pool_gradient", {cat(width)},
                                      {w.input(winners), w.input(cotangents), w.output(out),
                                       w.count(channels / width), "axes"})));
  return {out};
}

// The winners are 32-bit offsets.
bool accepts_max_pool_gradient(const Call& call) {
  return is_narrow_float(call) && !surely_less(INT32_MAX, product(call[0].shape()));
}

const Registration pooling_operations = {
    {ops::avg_pool, {.accepts = accepts_avg_pool, .lower = lower_avg_pool}},
    {ops::max_pool, {.accepts = is_narrow_float, .lower = lower_max_pool}},
    {ops::max_pool_gradient,
     {.accepts = accepts_max_pool_gradient, .lower = lower_max_pool_gradient}},
};

}  // namespace
}  // namespace alnico::cuda
