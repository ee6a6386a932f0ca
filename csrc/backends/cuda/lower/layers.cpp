// Softmax and layer norm, with a warp for each row, and max pooling.
#include "backends/cuda/writer.h"
#include "ops/activation.h"
#include "ops/convolution.h"
#include "ops/normalization.h"

namespace alnico::cuda {
namespace {

constexpr int kWarpSize = 32, kRowsPerBlock = 4;

bool is_narrow_float(const Call& call) {
  return is_half(call[0].dtype()) || call[0].dtype() == DType::float32;
}

// Calls a function of kernels/rows.cuh. `more(writer)` gives its arguments after the row's length.
Operands add_rows(Lowering& lowering, const Site& site, std::string_view function,
                  FunctionRef<std::string(Writer&)> more) {
  const Operand x = lowering.row_major(site.inputs[0]), out = lowering.temporary(site.results[0]);
  const int64_t length =
      element_count(x.layout.shape.slice(site.attrs["axis"].integer(), x.layout.rank()));
  const int64_t rows = x.layout.size() / length;
  Writer w(lowering, "rows.cuh");
  const std::string body =
      call(function, {cat(pack_width(x.layout.dtype, length))},
           {w.input(x), w.output(out), w.number(rows), w.number(length) + more(w)});
  lowering.add(w.launch(ceil_div(rows, kRowsPerBlock), kRowsPerBlock * kWarpSize, body));
  return {out};
}

Operands lower_softmax(Lowering& lowering, Site& site) {
  return add_rows(lowering, site, "softmax", [](Writer&) { return ""; });
}

Operands lower_layer_norm(Lowering& lowering, Site& site) {
  return add_rows(lowering, site, "layer_norm", [&](Writer& w) {
    std::string arguments = ", " + w.real(site.attrs["eps"].real());
    for (size_t i : {1, 2})
      arguments +=
          ", " + (i < site.inputs.size() ? w.input(lowering.row_major(site.inputs[i])) : "nullptr");
    return arguments;
  });
}

bool accepts_layer_norm(const Call& call) {
  const Dims row = call[0].shape().slice(call.attr("axis").integer(), call[0].rank());
  return is_narrow_float(call) && std::all_of(call.inputs.begin() + 1, call.inputs.end(),
                                              [&](const Value& v) { return v.shape() == row; });
}

Operands lower_max_pool(Lowering& lowering, Site& site) {
  const int axes = site.results[0].rank() - 2;
  const Shape order = channels_last(axes + 2), &shape = site.results[0].shape;
  const Operand x = lowering.dense(site.inputs[0], order),
                out = lowering.temporary(Layout::dense(x.layout.dtype, shape, order));
  const int width = pack_width(x.layout.dtype, shape[1]);
  Writer w(lowering, "pool.cuh");
  std::vector<std::string> windows;
  for (int a = 0; a < axes; ++a) {
    const auto setting = [&](const char* name) { return w.number(site.attrs[name].integers()[a]); };
    windows.push_back(braced({w.number(shape[a + 2]), setting("kernel"), setting("strides"),
                              setting("dilations"), setting("pads"),
                              w.number(x.layout.shape[a + 2]), w.number(x.layout.strides[a + 2])}));
  }
  lowering.add(w.for_each(out.layout.size() / width,
                          cat("const PoolAxis axes[] = {", join(windows), "};\n",
                              call("max_pool", {cat(width)},
                                   {w.input(x), w.output(out), w.count(shape[1] / width),
                                    w.number(x.layout.strides[0]), "axes"}))));
  return {out};
}

const Registration registration = {
    {ops::softmax,
     {.accepts =
          [](const Call& call) {
            return is_narrow_float(call) && call.attr("axis").integer() == call[0].rank() - 1;
          },
      .lower = lower_softmax}},
    {ops::layer_norm, {.accepts = accepts_layer_norm, .lower = lower_layer_norm}},
    {ops::max_pool, {.accepts = is_narrow_float, .lower = lower_max_pool}},
};

}  // namespace
}  // namespace alnico::cuda
