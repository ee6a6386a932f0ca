// Products of a few rows with weights that are read once: half types and quantised matrices.
#include "backends/cuda/lower/gemv.h"

#include <bit>

#include "backends/cuda/writer.h"
#include "ops/quantized_matrix.h"

namespace alnico::cuda {
namespace {

// As in kernels/weights.cuh and kernels/tensor_core_weights.cuh.
constexpr int kCodesPerChunk = 32, kTensorCoreTeams = 8;
// With more rows of activations, expanding the weights for cuBLASLt is quicker.
constexpr int64_t kMostQuantizedRows = 12;

// How kernels/gemv.cuh reads one kind of weights.
struct Reading {
  int chunk;            // In elements.
  int rows_per_thread;  // They share each load of the activations.
  int largest_batch;    // As many chunks of each as its registers hold.
  int teams_per_warp = 1;
};

// If x comes straight from an RMS norm, the product reads what that norm read.
std::string activations(const Lowering& lowering, Writer& w, const Operand& x) {
  const auto found = lowering.rms_norms.find(x.buffer);
  if (found != lowering.rms_norms.end() && x.layout.dtype == DType::bfloat16) {
    const auto& [source, weight, eps] = found->second;
    if (x.layout.size() == source.layout.size() && x.layout.shape.back() == weight.layout.size())
      return "NormalizedActivations" + braced({w.input(source), w.input(weight), w.real(eps)});
  }
  return cat("Activations<", x.layout.dtype, ">", braced({w.input(x)}));
}

Operand add_gemv(Lowering& lowering, Site& site, const Reading& reading,
                 FunctionRef<std::string(Writer&)> weights) {
  const Operand x = lowering.row_major(site.inputs[0]), out = lowering.temporary(site.results[0]);
  const int64_t rows = out.layout.shape.back(), x_rows = out.layout.size() / rows;
  const int64_t length = x.layout.shape.back();
  const int64_t useful_threads = length / reading.chunk * reading.teams_per_warp;
  const int threads = std::clamp<int64_t>(std::bit_ceil<uint64_t>(useful_threads),
                                          Writer::kWarpSize, Writer::kThreads);
  const int batch = std::bit_floor<uint64_t>(
      std::clamp<int64_t>(useful_threads / threads, 1, reading.largest_batch));
  site.low.reset();
  Writer w(lowering, "gemv.cuh");
  const auto addend = [&](const std::optional<Operand>& operand) {
    return operand ? w.input(lowering.row_major(*operand)) : "nullptr";
  };
  const std::string body =
      call("gemv", {cat(threads), cat(reading.rows_per_thread), cat(batch)},
           {activations(lowering, w, x), w.count(x_rows), weights(w), w.number(rows),
            addend(site.bias), addend(site.residual), w.output(out)});
  const int64_t blocks = x_rows * ceil_div(rows, reading.rows_per_thread * reading.teams_per_warp);
  lowering.add(w.launch(blocks, threads, body, 2.0 * out.layout.size() * length));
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
  const Layout& x = site.inputs[0].layout;
  const int64_t team_length = Writer::kWarpSize / kTensorCoreTeams * kCodesPerChunk;
  const bool suits_tensor_cores =
      is_half(x.dtype) && site.attrs["bits"].integer() < 8 && x.shape.back() % team_length == 0;
  const Reading reading =
      suits_tensor_cores
          ? Reading{.chunk = kCodesPerChunk,
                    .rows_per_thread = 2,
                    .largest_batch = 4,
                    .teams_per_warp = kTensorCoreTeams}
          : Reading{.chunk = kCodesPerChunk, .rows_per_thread = 4, .largest_batch = 1};
  return {add_gemv(lowering, site, reading, [&](Writer& w) {
    const std::string weights = quantized_weights(lowering, w, site);
    return suits_tensor_cores ? cat("on_tensor_cores(", weights, ")") : weights;
  })};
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

const Registration gemv_operations = {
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
  const Reading reading = {
      .chunk = static_cast<int>(per_chunk), .rows_per_thread = 2, .largest_batch = 4};
  return add_gemv(lowering, site, reading, [&](Writer& w) {
    return cat("DenseWeights<", a.dtype, ">",
               braced({"{}", w.input(site.inputs[1]), w.number(depth)}));
  });
}

}  // namespace alnico::cuda
