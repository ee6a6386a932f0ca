// Matrix products with NumPy's rules for ranks. The output is contiguous.
#pragma once

#include "backends/cpu/kernels/bf16.h"
#include "backends/cpu/kernels/epilogue.h"

namespace alnico::cpu {

// Any numeric type but the half ones. `b` is not a vector. Only float32 takes an epilogue.
void matmul(const View& a, const View& b, const View& out, const Epilogue& epilogue);

// `b` is one float32 matrix from `pack_matrices`.
void matmul_packed(const View& a, const float* b, const View& out, const Epilogue& epilogue,
                   Elements elements = Elements::floats);

}  // namespace alnico::cpu
