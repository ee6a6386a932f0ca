#pragma once

#include "backends/cpu/kernels/epilogue.h"

namespace alnico::cpu {

// Whether `gemv` can read these matrices in place.
bool suits_gemv(const Layout& matrices);

inline constexpr int kGemvRows = 4;

// float32 `a` (..., rows, depth), with up to kGemvRows rows, times matrices (..., depth, columns).
// The leading axes broadcast to `batch`. `out` is contiguous.
void gemv(const View& a, const View& matrices, const Shape& batch, float* out,
          const Epilogue& epilogue);

// Rows of a half type times a vector of that type. They are widened in registers.
void half_gemv(const View& rows, const View& vector, const View& out);

}  // namespace alnico::cpu
