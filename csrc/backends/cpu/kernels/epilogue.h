#pragma once

#include "backends/cpu/kernels/formula.h"

namespace alnico::cpu {

// The elementwise work that a product does on its results while they are still in cache.
struct Epilogue {
  TileEpilogue finish;
  // Applied last, if set: a formula of the result and of scalars.
  const Formula* activation = nullptr;
  const Sources* scalars = nullptr;

  // Applies the activation to `rows` rows of `length` results, which start `stride` apart.
  void activate(float* values, int64_t rows, int64_t length, int64_t stride) const {
    if (!activation) return;
    Evaluator evaluator(*activation, *scalars);
    if (length == stride) return evaluator.apply(values, rows * length);
    for (int64_t row = 0; row < rows; ++row) evaluator.apply(values + row * stride, length);
  }
};

}  // namespace alnico::cpu
