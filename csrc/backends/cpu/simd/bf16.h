// The innermost loops for products in bfloat16, as a table that each instruction set fills in.
//
// A pair is two bfloat16 neighbours along a product's inner axis, the first in the low bits. It
// travels as a float32 element, so all that packs or locates operands serves pairs too.
#pragma once

#include "backends/cpu/simd/table.h"

namespace alnico::cpu {

struct Bf16Kernels {
  const char* name;
  void (*gemm)(const GemmTile&);
  // Rounds to nearest even. If `length` is odd, the last pair ends in 0.
  void (*round)(float* pairs, const float* x, int64_t length);
  // The same for two rows, of which each element pairs with the one below it. `second` may be null.
  void (*round_rows)(float* pairs, const float* first, const float* second, int64_t length);
};

}  // namespace alnico::cpu
