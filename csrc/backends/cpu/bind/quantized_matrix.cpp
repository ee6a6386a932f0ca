#include "ops/quantized_matrix.h"

#include "backends/cpu/bind/indices.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/kernels/narrow_matmul.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

QuantizedMatrix matrix_of(const Launch& launch) {
  const ops::QuantizedOperands at(launch.inputs.size(), launch.attrs);
  const auto per_group = [&](int values, int block_factors) {
    QuantizedMatrix::PerGroup numbers{Readable::contiguous(launch.inputs[values]), {}};
    if (block_factors != at.kAbsent)
      numbers.block_factors = Readable::contiguous(launch.inputs[block_factors]);
    return numbers;
  };
  std::optional<QuantizedMatrix::PerGroup> offsets;
  if (at.offsets != at.kAbsent) offsets = per_group(at.offsets, at.block_offsets);
  return {launch.inputs[at.kCodes], static_cast<int>(launch.attrs["bits"].integer()),
          static_cast<int>(launch.attrs["zero_point"].integer()),
          per_group(at.kScales, at.block_scales), std::move(offsets)};
}

void run_quantized_matmul(const Launch& launch) {
  quantized_matmul(launch.inputs[0], matrix_of(launch), launch.attrs["round_activations"].flag(),
                   launch.outputs[0], launch.epilogue);
}

void run_take(const Launch& launch) {
  const QuantizedMatrix matrix = matrix_of(launch);
  const Readable indices = Readable::contiguous(launch.inputs[0]);
  const int64_t length = matrix.length();
  parallel_for(indices.size(), length, [&](int64_t first, int64_t last) {
    QuantizedMatrix::Rows row(matrix, 1);
    for (int64_t i = first; i < last; ++i) {
      row.load(checked_index(indices.data<int64_t>()[i], matrix.rows()), 1);
      row.dequantize(0, length, launch.outputs[0].data<float>() + i * length, length);
    }
  });
}

void run_pack(const Launch& launch) {
  pack_codes(Readable::contiguous(launch.inputs[0]), launch.attrs["bits"].integer(),
             launch.outputs[0]);
}

void run_quantize(const Launch& launch) {
  quantize_groups(Readable::contiguous(launch.inputs[0]), launch.attrs["bits"].integer(),
                  ops::kScaleCandidates, launch.outputs[0], launch.outputs[1]);
}

const Registration quantized_matrix_operations = {
    {ops::quantized_matmul,
     {.accepts =
          [](const Call& call) { return is_float32(call) && call.attr("transposed").flag(); },
      .run = run_quantized_matmul,
      .method =
          [](const Attrs& attrs) { return attrs["round_activations"].flag() ? "int8" : nullptr; },
      .flops = [](Views inputs, const Attrs&) { return 2.0 * inputs[0].shape.back(); },
      .bias_axis = [](const Call&) { return std::optional(-1); }}},
    {ops::quantized_take,
     {.accepts = [](const Call& call) { return call.attr("dtype").dtype() == DType::float32; },
      .run = run_take}},
    {ops::pack_codes,
     {.accepts = [](const Call& call) { return size_of(call[0].dtype()) == 1; }, .run = run_pack}},
    {ops::quantize_groups, {.run = run_quantize}},
};

}  // namespace
}  // namespace alnico::cpu
