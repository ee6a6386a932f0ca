#pragma once

#include "backends/cpu/kernels/epilogue.h"

namespace alnico::cpu {

// Whether `gemv` can read these matrices in place.
bool suits_gemv(const Layout& matrices);

// float32 vectors (..., depth) times matrices (..., depth, columns), whose leading axes broadcast
// to `batch`. `out` is contiguous.
void gemv(const View& vectors, const View& matrices, const Shape& batch, float* out,
          const Epilogue& epilogue);

}  // namespace alnico::cpu
