// Choosing an instruction set at run time.
#pragma once

#include <vector>

#include "backends/cpu/simd/typed.h"
#include "core/dtype.h"

namespace alnico::cpu {

// The sets that this machine can run, lowest first.
std::vector<const Simd*> usable_simd();

// The highest of them, unless ALNICO_ISA names another.
const Simd& simd();

// Its loops for float32 or a half type, and otherwise null.
const StoredFloats* stored_floats(DType dtype);

// For tests. Weights packed for one set mean nothing to another.
void force_simd(const Simd& set);

}  // namespace alnico::cpu
