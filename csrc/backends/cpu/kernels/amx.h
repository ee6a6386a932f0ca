// Products in bfloat16 on Intel's matrix units. They read the same packed pairs as other CPUs do.
#pragma once

#include <vector>

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/simd/amx.h"

namespace alnico::cpu {

// The emulation, and then the instructions if this machine can run them.
std::vector<const AmxKernels*> usable_amx();

// Those in use, or null. ALNICO_AMX may be "off" or "emulate".
const AmxKernels* amx();

// For tests.
void force_amx(const AmxKernels* kernels);

// With fewer rows, most of each tile would be empty.
inline constexpr int64_t kLeastAmxRows = 8;

// For pairs, and a `b` that is packed.
void amx_gemm(const Gemm& product, const Epilogue& epilogue);

// The rest runs on this thread, and rounds float32 operands as it goes.

// `pack_panels` for a matrix whose rows or columns are adjacent. It has half as many rows of pairs.
void pack_rounded_panels(float* packed, const float* b, int64_t depth, int64_t columns,
                         int64_t row_stride, int64_t column_stride);

// For a `b` from there.
void multiply_rounded(const SmallProduct& product);

}  // namespace alnico::cpu
