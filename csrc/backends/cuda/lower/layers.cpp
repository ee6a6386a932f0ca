// Softmax, norms and rotary embeddings.
#include "backends/cuda/writer.h"
#include "ops/activation.h"
#include "ops/decoding.h"
#include "ops/normalization.h"
#include "ops/norms.h"

namespace alnico::cuda {
namespace {

constexpr int kRowsPerBlock = 4;
// Rows this long get a block each, unless there are enough to fill the GPU with a warp for each.
constexpr int64_t kLongRow = 1024, kEnoughRows = 2048;

// Calls a function of kernels/rows.cuh. `more(writer)` gives its arguments after the row's length.
Operands add_rows(Lowering& lowering, const Site& site, std::string_view function,
                  FunctionRef<std::string(Writer&)> more) {
  const Operand x = lowering.row_major(site.inputs[0]), out = lowering.temporary(site.results[0]);
  const int64_t length =
      element_count(x.layout.shape.slice(site.attrs["axis"].integer(), x.layout.rank()));
  const int64_t rows = x.layout.size() / length;
  const bool takes_block = length >= kLongRow && rows < kEnoughRows;
  const int threads_per_row = takes_block ? Writer::kThreads : Writer::kWarpSize,
            rows_per_block = takes_block ? 1 : kRowsPerBlock;
  Writer w(lowering, "rows.cuh");
  const std::string body =
      call(function, {cat(pack_width(x.layout.dtype, length)), cat(threads_per_row)},
           {w.input(x), w.output(out), w.number(rows), w.number(length) + more(w)});
  Step step = w.launch(ceil_div(rows, rows_per_block), rows_per_block * threads_per_row, body);
  step.is_optional = true;
  lowering.add(std::move(step));
  return {out};
}

Operands lower_softmax(Lowering& lowering, Site& site) {
  return add_rows(lowering, site, "softmax", [](Writer&) { return ""; });
}

// The kernel has the operation's name, and takes nullptr for the parameters that are absent.
Operands lower_norm(Lowering& lowering, Site& site) {
  return add_rows(lowering, site, site.op.name, [&](Writer& w) {
    std::string arguments = ", " + w.real(site.attrs["eps"].real());
    for (int i = 1; i < site.op.inputs.most; ++i)
      arguments += ", " + (i < std::ssize(site.inputs) ? w.input(lowering.row_major(site.inputs[i]))
                                                       : "nullptr");
    return arguments;
  });
}

Operands lower_rms_norm(Lowering& lowering, Site& site) {
  for (Operand& input : site.inputs) input = lowering.row_major(input);
  const Operands results = lower_norm(lowering, site);
  if (site.inputs.size() > 1)
    lowering.rms_norms[results[0].buffer] = {site.inputs[0], site.inputs[1],
                                             site.attrs["eps"].real()};
  return results;
}

Operands lower_rotary_embedding(Lowering& lowering, Site& site) {
  const Operand &x = site.inputs[0], &cos = site.inputs[1], &sin = site.inputs[2];
  const Shape& shape = x.layout.shape;
  const int axis = shape.size() - 1;
  const Shape order = order_with_rows(x.layout, shape.size());
  const Operand out = lowering.temporary(Layout::dense(x.layout.dtype, shape, order));
  const Walk rows(shape, order.slice(0, axis),
                  {x.layout.strides, cos.layout.strides, sin.layout.strides, out.layout.strides});
  const int64_t size = site.attrs["size"].integer();
  Writer w(lowering, "rotary.cuh");
  lowering.add(w.for_each(out.layout.size(),
                          call("rotary_embedding", {boolean(site.attrs["interleaved"].flag())},
                               {w.input(x, axis), w.input(cos, axis), w.input(sin, axis),
                                w.output(out), w.count(shape.back()), w.number(size),
                                boolean(cos.layout.shape.back() == size), w.locator(rows)})));
  return {out};
}

bool accepts_norm(const Call& call) {
  const Dims row = call[0].shape().slice(call.attr("axis").integer(), call[0].rank());
  return is_narrow_float(call) && std::all_of(call.inputs.begin() + 1, call.inputs.end(),
                                              [&](const Value& v) { return v.shape() == row; });
}

const Registration layers_operations = {
    {ops::softmax,
     {.accepts =
          [](const Call& call) {
            return is_narrow_float(call) && call.attr("axis").integer() == call[0].rank() - 1;
          },
      .lower = lower_softmax}},
    {ops::layer_norm, {.accepts = accepts_norm, .lower = lower_norm}},
    {ops::rms_norm, {.accepts = accepts_norm, .lower = lower_rms_norm}},
    {ops::rotary_embedding, {.lower = lower_rotary_embedding}},
};

}  // namespace
}  // namespace alnico::cuda
