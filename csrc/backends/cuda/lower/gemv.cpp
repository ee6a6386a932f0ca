// Products of a few rows with weights that are read once: half types and quantised matrices.
#include "backends/cuda/lower/gemv.h"

#include "backends/cuda/writer.h"
#include "ops/quantized_matrix.h"

namespace alnico::cuda {
namespace {

// As in kernels/gemv.cuh and kernels/weights.cuh.
constexpr int kGemvRows = 4, kGemvThreads = 128, kCodesPerChunk = 32;
// With more rows of activations, expanding the weights for cuBLASLt is quicker.
constexpr int64_t kMostQuantizedRows = 12;

using WeightsText = FunctionRef<std::string(Writer&)>;

Operand add_gemv(Lowering& lowering, Site& site, WeightsText weights_text) {
  const Operand x = lowering.row_major(site.inputs[0]), out = lowering.temporary(site.results[0]);
  const int64_t rows = out.layout.shape.back(), x_rows = out.layout.size() / rows;
  site.low.reset();
  Writer w(lowering, "gemv.cuh");
  const auto addend = [&](const std::optional<Operand>& operand) {
    return operand ? w.input(lowering.row_major(*operand)) : "nullptr";
  };
  const std::string activations = w.input(x), row_count = w.number(rows), x_count = w.count(x_rows);
  w.prologue(cat("const auto weights = ", weights_text(w), ";\n",
                 call("prefetch_rows", {}, {"weights", row_count, x_count})));
  const std::string body = call("gemv", {},
                                {activations, x_count, "weights", row_count, addend(site.bias),
                                 addend(site.residual), w.output(out)});
  lowering.add(w.launch(x_rows * ceil_div(rows, kGemvRows), kGemvThreads, body,
                        2.0 * out.layout.size() * x.layout.shape.back()));
  return out;
}

int64_t row_length(const Call& call) {
  return call[ops::QuantizedOperands::kCodes].size(1).value() * 8 / call.attr("bits").integer();
}

// Each chunk of each plane must be aligned, and its scale may change only in the middle.
bool has_whole_chunks(const Call& call) {
  using At = ops::QuantizedOperands;
  const int64_t length = row_length(call), group = length / call[At::kScales].size(1).value();
  return length % kCodesPerChunk == 0 && call[At::kCodes].size(1).value() % kBufferAlignment == 0 &&
         group % (kCodesPerChunk / 2) == 0 && call[At::kCodes].size(0) != 0;
}

std::string quantized_weights(Lowering& lowering, Writer& w, const Site& site) {
  const ops::QuantizedOperands at(site.inputs.size(), site.attrs);
  const int64_t bits = site.attrs["bits"].integer(),
                groups = site.inputs[at.kScales].layout.shape[1];
  const int64_t length = site.inputs[at.kCodes].layout.shape[1] * 8 / bits, group = length / groups;
  const auto pointer = [&](int operand) {
    return w.input(lowering.row_major(site.inputs[operand]));
  };
  const auto per_group = [&](int values, int factors) -> std::string {
    if (values == at.kAbsent) return "NoOffsets()";
    const DType type = site.inputs[values].layout.dtype;
    if (factors == at.kAbsent)
      return cat("PerGroup<", type, ">", braced({pointer(values), "nullptr", w.count(groups)}));
    const Layout& blocks = site.inputs[factors].layout;
    return cat("PerGroup<", type, ", ", blocks.dtype, ">",
               braced({pointer(values), pointer(factors), w.count(groups),
                       w.count(groups / blocks.shape[1])}));
  };
  const int unit = group % kCodesPerChunk == 0 ? kCodesPerChunk : kCodesPerChunk / 2;
  // The usual groups are constants, which spares a division for each chunk.
  return cat(
      "quantized_weights<", bits, ", ", unit, ">(",
      join(Texts{pointer(at.kCodes), w.number(length), w.real(site.attrs["zero_point"].integer()),
                 group == unit ? cat(unit) : w.count(group), per_group(at.kScales, at.block_scales),
                 per_group(at.offsets, at.block_offsets)}),
      ")");
}

Operands lower_quantized_matmul(Lowering& lowering, Site& site) {
  return {
      add_gemv(lowering, site, [&](Writer& w) { return quantized_weights(lowering, w, site); })};
}

Operands lower_quantized_take(Lowering& lowering, Site& site) {
  const Operand indices = lowering.row_major(site.inputs[0]),
                out = lowering.temporary(site.results[0]);
  const int64_t rows = site.inputs[ops::QuantizedOperands::kCodes].layout.shape[0];
  Writer w(lowering, "gemv.cuh");
  lowering.add(w.for_each(out.layout.size() / kCodesPerChunk,
                          call("take_rows", {},
                               {quantized_weights(lowering, w, site), w.number(rows),
                                w.input(indices), w.output(out), w.fault()})));
  return {out};
}

bool accepts_quantized_matmul(const Call& call) {
  const Dim rows = product(call[0].shape().slice(0, call[0].rank() - 1));
  return call[0].dtype() != DType::float64 && call.attr("transposed").flag() &&
         has_whole_chunks(call) && !surely_less(kMostQuantizedRows, rows);
}

const Registration registration = {
    {ops::quantized_matmul,
     {.accepts = accepts_quantized_matmul,
      .lower = lower_quantized_matmul,
      .bias_axis = [](const Call&) { return std::optional(-1); }}},
    {ops::quantized_take, {.accepts = has_whole_chunks, .lower = lower_quantized_take}},
};

}  // namespace

std::optional<Operand> try_dense_gemv(Lowering& lowering, Site& site) {
  const Layout &a = site.inputs[0].layout, &b = site.inputs[1].layout;
  const int64_t depth = a.shape.back(), per_chunk = kBufferAlignment / size_of(a.dtype);
  if (!is_half(a.dtype) || b.rank() != 2 || a.size() != depth || depth == 0 ||
      depth % per_chunk != 0 || b.offset % per_chunk != 0 || !b.permuted({1, 0}).is_contiguous())
    return {};
  return add_gemv(lowering, site, [&](Writer& w) {
    return cat("DenseWeights<", a.dtype, ">", braced({w.input(site.inputs[1]), w.number(depth)}));
  });
}

}  // namespace alnico::cuda
