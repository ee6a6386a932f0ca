// Exact matrix products of 8-bit integers.
#pragma once

#include <vector>

#include "backends/cpu/simd/int8.h"
#include "core/tensor.h"

namespace alnico::cpu {

// The kernels that this machine can run with vectors no wider than those of `simd()`, best last.
std::vector<const Int8Kernels*> usable_int8_kernels();
const Int8Kernels& int8_kernels();
// For tests. Null restores the best.
void force_int8_kernels(const Int8Kernels* kernels);

// The int32 elements that a packed matrix takes.
int64_t packed_int8_size(const Int8Kernels&, int64_t depth, int64_t columns);
// `b` is a matrix of int8 or uint8, and `zeros` has an int32 zero point for each column.
void pack_int8(const Int8Kernels&, int32_t* packed, const View& b, const View& zeros);
// The way back, into a row-major `b`.
void unpack_int8(const Int8Kernels&, const int32_t* packed, const View& b);
// out = (a - a_zero) @ (b - zeros), as row-major int32. `a` is int8 or uint8.
void int8_matmul(const Int8Kernels&, const View& a, int32_t a_zero, const int32_t* packed,
                 const View& out);

}  // namespace alnico::cpu
