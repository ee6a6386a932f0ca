#pragma once

#include "backends/cpu/kernels/formula.h"

namespace alnico::cpu {

// An associative operation on one type.
struct Reducer {
  TileFunction combine = nullptr;  // May write over its first operand.
  RowReduction rows = nullptr;
  int identity = 0;  // The result over an empty axis.
};

// Reduces a formula of `inputs`, which broadcast to `shape`, over `axes`. `out` is dense in any
// order, and may keep the reduced axes. The grouping of terms does not depend on the thread count.
void reduce(const Reducer& reducer, const Formula& formula, std::span<const View> inputs,
            const Shape& shape, const Shape& axes, const View& out);

}  // namespace alnico::cpu
