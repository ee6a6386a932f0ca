// Exact matrix products of 8-bit integers.
#pragma once

#include <vector>

#include "backends/cpu/simd/bytes.h"
#include "core/tensor.h"

namespace alnico::cpu {

// The kernels that this machine can run with vectors no wider than those of `simd()`, best last.
std::vector<const ByteKernels*> usable_byte_kernels();
const ByteKernels& byte_kernels();

// The int32 elements that a packed matrix takes.
int64_t packed_bytes_size(const ByteKernels&, int64_t depth, int64_t columns);
// `b` is a matrix of int8 or uint8, and `zeros` has an int32 zero point for each column.
void pack_bytes(const ByteKernels&, int32_t* packed, const View& b, const View& zeros);
// out = (a - a_zero) @ (b - zeros), as row-major int32. `a` is int8 or uint8.
void byte_matmul(const ByteKernels&, const View& a, int32_t a_zero, const int32_t* packed,
                 const View& out);

}  // namespace alnico::cpu
