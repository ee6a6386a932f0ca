// Max pooling and its gradient.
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

// Calls a function of kernels/pool.cuh for each window.
void add_windows(Lowering& lowering, std::string_view function, const Attrs& attrs,
                 const Operand& x, const Operand& out) {
  const int64_t channels = x.layout.shape[1];
  const int width = pack_width(x.layout.dtype, channels);
  Writer w(lowering, "pool.cuh");
  const std::string axes = pool_axes(w, attrs, x.layout, out.layout.shape);
  lowering.add(w.for_each(out.layout.size() / width,
                          axes + call(function, {cat(width)},
                                      {w.input(x), w.output(out), w.count(channels / width),
                                       w.number(x.layout.strides[0]), "axes"})));
}

Operands lower_max_pool(Lowering& lowering, Site& site) {
  const Operand out = lowering.new_image(site.results[0].dtype, site.results[0].shape);
  add_windows(lowering, "max_pool", site.attrs, lowering.in_channels_last(site.inputs[0]), out);
  return {out};
}

Operands lower_max_pool_gradient(Lowering& lowering, Site& site) {
  const Operand x = lowering.in_channels_last(site.inputs[0]),
                cotangents = lowering.in_channels_last(site.inputs[1]);
  const Operand winners = lowering.new_image(DType::int32, cotangents.layout.shape),
                out = lowering.new_image(x.layout.dtype, x.layout.shape);
  add_windows(lowering, "find_winners", site.attrs, x, winners);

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
    {ops::max_pool, {.accepts = is_narrow_float, .lower = lower_max_pool}},
    {ops::max_pool_gradient,
     {.accepts = accepts_max_pool_gradient, .lower = lower_max_pool_gradient}},
};

}  // namespace
}  // namespace alnico::cuda
