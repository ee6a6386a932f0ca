// The build defines ALNICO_SIMD_NAME and the names of the tables for each instruction set.
#include "backends/cpu/simd/table.h"

#include "backends/cpu/simd/attention.h"
#include "backends/cpu/simd/depthwise.h"
#include "backends/cpu/simd/elementary.h"
#include "backends/cpu/simd/factor64.h"
#include "backends/cpu/simd/few_rows.h"
#include "backends/cpu/simd/gemm.h"
#include "backends/cpu/simd/gemm64.h"
#include "backends/cpu/simd/gemv.h"
#include "backends/cpu/simd/gradients.h"
#include "backends/cpu/simd/pack.h"
#include "backends/cpu/simd/philox.h"
#include "backends/cpu/simd/rows.h"
#include "backends/cpu/simd/scale_search.h"
#include "backends/cpu/simd/sort.h"
#include "backends/cpu/simd/window.h"
#include "backends/cpu/simd/winograd.h"

namespace alnico::cpu {

extern const Bf16Kernels ALNICO_BF16_TABLE;
extern const TypedKernels ALNICO_TYPED_TABLE;

extern constinit const Simd ALNICO_SIMD_TABLE = {
    .name = ALNICO_SIMD_NAME,
    .typed = &ALNICO_TYPED_TABLE,
    .emulated_bf16 = &ALNICO_BF16_TABLE,
    .lanes = kLanes,
    .panel = kPanelVectors * kLanes,
    .depth_block = kDepthBlock,
    .gemm = gemm<add_product>,
    .gemm64 = gemm64<>,
    .dot64 = dot64,
    .axpy64 = axpy64,
    .rotate64 = rotate64,
    .pack = pack,
    .pack_taps = pack_taps,
    .gather_rows = gather_rows,
    .dot_rows = dot_rows,
    .add_scaled_rows = add_scaled_rows,
    .finish = finish_row,
    .float32 = stored_floats<float>(),
    .float16 = stored_floats<F16>(),
    .bfloat16 = stored_floats<BF16>(),
    .to_float16 = to_float16,
    .depthwise = {depthwise<1>, depthwise<2>, depthwise<4>, depthwise<8>},
    .depthwise_row = {{{depthwise_row<3, 1>, depthwise_row<3, 2>},
                       {depthwise_row<5, 1>, depthwise_row<5, 2>},
                       {depthwise_row<7, 1>, nullptr}}},
    .max_pool = window<WindowOp::max>,
    .avg_pool = window<WindowOp::average>,
    .winograd2 = {winograd_input<2>, winograd_output<2>},
    .winograd4 = {winograd_input<4>, winograd_output<4>},
    .softmax = softmax,
    .softmax_columns = softmax_columns,
    .attention_weights = attention_weights,
    .layer_norm = layer_norm,
    .rms_norm = rms_norm,
    .softmax_block = softmax_block,
    .search_scales = search_scales,
    .round_to_codes = round_to_codes,
    .score_gradient = score_gradient,
    .layer_norm_gradient = layer_norm_gradient,
    .add = binary<add>,
    .subtract = binary<subtract>,
    .multiply = binary<multiply>,
    .divide = binary<divide>,
    .maximum = binary<maximum>,
    .minimum = binary<minimum>,
    .sqrt = unary<sqrt>,
    .exp = unary<exp>,
    .log = unary<log>,
    .tanh = unary<tanh>,
    .erf = unary<erf>,
    .sigmoid = unary<sigmoid>,
    .silu = unary<silu>,
    .hardswish = unary<hardswish>,
    .gelu = unary<gelu>,
    .gelu_tanh = unary<gelu_tanh>,
    .gelu_slope = unary<gelu_slope>,
    .gelu_tanh_slope = unary<gelu_tanh_slope>,
    .round = unary<round>,
    .floor = unary<floor>,
    .ceil = unary<ceil>,
    .trunc = unary<trunc>,
    .expm1 = unary<expm1>,
    .log1p = unary<log1p>,
    .log2 = unary<log2>,
    .log10 = unary<log10>,
    .sin = unary<sinusoid<false>>,
    .cos = unary<sinusoid<true>>,
    .pow = binary<pow>,
    .sort32 = SortingNetwork<int32_t>::sort,
    .sort64 = SortingNetwork<int64_t>::sort,
    .philox = philox,
};

}  // namespace alnico::cpu
