#include "backends/cpu/kernels/matmul.h"

#include "backends/cpu/kernel.h"
#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/packing.h"
#include "ops/linalg.h"

namespace alnico::cpu {
namespace {

double flops(Views inputs, const Attrs&) { return 2.0 * inputs[0].shape.back(); }

const Registration registration = {
    {ops::matmul,
     {.accepts = [](const Call& call) { return !is_half(call[0].dtype()); },
      .run = [](const Launch& l) { matmul(l.inputs[0], l.inputs[1], l.outputs[0], l.epilogue); },
      .flops = flops,
      // With a vector on the right, the result has no axis of columns.
      .bias_axis =
          [](const Call& call) {
            return is_float32(call) && call[1].rank() > 1 ? std::optional(-1) : std::nullopt;
          }}},
    {packed_matmul_op,
     {.run =
          [](const Launch& l) {
            matmul_packed(l.inputs[0], l.inputs[1].data<float>(), l.outputs[0], l.epilogue);
          },
      .flops = flops,
      .bias_axis = [](const Call&) { return std::optional(-1); }}},
    {pack_matrix_op,
     {.run = [](const Launch& l) { pack_matrices(l.outputs[0].data<float>(), l.inputs[0]); }}},
};

}  // namespace
}  // namespace alnico::cpu
