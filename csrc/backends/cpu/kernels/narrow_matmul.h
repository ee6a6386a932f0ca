// Products of float32 activations and weights that are narrower: half types, or quantised. The
// weights are read where they lie, as rows of length K, and are widened only in the caches.
//
// Each computes out = x @ weights.mT, for x (..., K) with any strides and a row-major result.
#pragma once

#include "backends/cpu/kernels/epilogue.h"
#include "backends/cpu/kernels/quantized_matrix.h"

namespace alnico::cpu {

// With `may_round`, matrix units may multiply in bfloat16.
void half_matmul(const View& x, const View& weights, bool may_round, const View& out,
                 const Epilogue& epilogue);

// With `round_activations`, each 32 or 16 of them become int8 with a scale of their own, or
// matrix units multiply in bfloat16.
void quantized_matmul(const View& x, const QuantizedMatrix& weights, bool round_activations,
                      const View& out, const Epilogue& epilogue);

}  // namespace alnico::cpu
