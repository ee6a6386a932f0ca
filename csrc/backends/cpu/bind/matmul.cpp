#include "backends/cpu/kernels/matmul.h"

#include "backends/cpu/kernel.h"
#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/gemv.h"
#include "backends/cpu/kernels/narrow_matmul.h"
#include "backends/cpu/packing.h"
#include "core/arrangement.h"
#include "ops/elementwise.h"
#include "ops/linalg.h"
#include "ops/reduction.h"

namespace alnico::cpu {
namespace {

double flops(Views inputs, const Attrs&) { return 2.0 * inputs[0].shape.back(); }

// The sum of a * b along the last axis of their broadcast shape, without storing the products.
void sum_products(const Launch& launch) {
  const View &a = launch.inputs[0], &b = launch.inputs[1];
  Formula product;
  const int factors[] = {product.add_input(a.dtype), product.add_input(b.dtype)};
  product.add_instruction(find_kernel(ops::multiply)->tile(a.dtype, {}), a.dtype, factors);
  const Shape shape = to_shape(broadcast_shapes(to_dims(a.shape), to_dims(b.shape)));
  reduce(find_kernel(ops::sum)->reducer(a.dtype), product, launch.inputs, shape, {shape.size() - 1},
         launch.outputs[0]);
}

void run_matmul(const Launch& launch) {
  const View &a = launch.inputs[0], &b = launch.inputs[1], &out = launch.outputs[0];
  if (b.rank() > 1) return matmul(a, b, out, launch.epilogue);
  // A vector on the right would fill one column of each panel.
  if (is_half(a.dtype)) return half_gemv(a, b, out);
  if (a.rank() < 2 || is_kind(a.dtype, kInteger) || !suits_gemv(a)) return sum_products(launch);
  if (a.dtype != DType::float32) {
    const auto as_column = [](View x) {
      x.shape.push_back(1);
      x.strides.push_back(1);
      return x;
    };
    return matmul(a, as_column(b), as_column(out), {});
  }
  Shape swapped = axis_range(0, a.rank());
  std::swap(swapped[a.rank() - 2], swapped.back());
  gemv(b.with(b.broadcast_to({1, b.shape[0]})), a.with(a.permuted(swapped)),
       out.shape.slice(0, out.rank() - 1), out.data<float>(), {});
}

void run_packed_matmul(const Launch& launch) {
  matmul_packed(launch.inputs[0], launch.inputs[1].data<float>(), launch.outputs[0],
                launch.epilogue, launch.attrs["bf16"].flag() ? Elements::bf16 : Elements::floats);
}

bool is_wide(const Call& call) { return !is_half(call[0].dtype()); }

const Registration matmul_operations = {
    {ops::matmul,
     {.accepts = [](const Call& call) { return is_wide(call) || call[1].rank() == 1; },
      .run = run_matmul,
      .flops = flops,
      // With a vector on the right, the result has no axis of columns.
      .bias_axis =
          [](const Call& call) {
            return is_float32(call) && call[1].rank() > 1 ? std::optional(-1) : std::nullopt;
          }}},
    {ops::vecdot,
     {.accepts =
          [](const Call& call) { return is_wide(call) && !is_kind(call[0].dtype(), kComplex); },
      .run = sum_products,
      .flops = flops}},
    {packed_matmul_op,
     {.run = run_packed_matmul,
      .method = [](const Attrs& attrs) { return attrs["bf16"].flag() ? bf16_method() : nullptr; },
      .flops =
          [](Views inputs, const Attrs& attrs) {
            return flops(inputs, attrs) * (attrs["bf16"].flag() ? 2 : 1);
          },
      .bias_axis = [](const Call&) { return std::optional(-1); }}},
    {round_to_bf16_op,
     {.run =
          [](const Launch& l) {
            round_to_bf16(l.inputs[0], l.attrs["axis"].integer(), l.outputs[0]);
          },
      .order = [](Views inputs, const Attrs& attrs,
                  const Shape&) { return bf16_order(inputs[0], attrs["axis"].integer()); }}},
    {half_matmul_op,
     {.run =
          [](const Launch& l) {
            half_matmul(l.inputs[0], l.inputs[1], l.attrs["bf16"].flag(), l.outputs[0], l.epilogue);
          },
      .flops = flops,
      .bias_axis = [](const Call&) { return std::optional(-1); }}},
    {pack_rows_op, {.run = [](const Launch& l) { copy(l.outputs[0], l.inputs[0]); }}},
    {unpack_matrix_op,
     {.run = [](const Launch& l) { unpack_matrix(l.outputs[0], l.inputs[0].data<float>()); }}},
    {pack_matrix_op,
     {.run = [](const Launch& l) { pack_matrices(l.outputs[0].data<float>(), l.inputs[0]); }}},
};

}  // namespace
}  // namespace alnico::cpu
