// Exact matrix products of 8-bit integers.
#pragma once

#include <vector>

#include "backends/cpu/simd/int8.h"
#include "core/function_ref.h"
#include "core/layout.h"

namespace alnico::cpu {

// The kernels that this machine can run with vectors no wider than those of `simd()`, best last.
std::vector<const Int8Kernels*> usable_int8_kernels();
const Int8Kernels& vector_int8_kernels();
// For tests. Null restores the best.
void force_int8_kernels(const Int8Kernels* kernels);
// Those for products, which are the matrix units' if there are any.
const Int8Kernels& int8_kernels();

// The int32 elements that a packed matrix takes.
int64_t packed_int8_size(int64_t depth, int64_t columns);
// `b` is a stack of matrices of int8 or uint8, of rank 3, and `zeros` has an int32 zero point for
// each column of each.
void pack_int8(int32_t* packed, const View& b, const View& zeros);
// The way back, into one row-major matrix.
void unpack_int8(const int32_t* packed, const View& b);

// (a - a_zero) @ (b - zeros) for each matrix of a packed stack. Each takes the next `length`
// elements of every segment of a row, and gives the next `columns` of its results.
struct Int8Gemm {
  int64_t batch, rows, columns, segments, length;
  // Writes the start of segment s of row `first + r` to starts[s * count + r].
  FunctionRef<void(int64_t first, int64_t count, const uint8_t** starts)> locate_rows;
  bool is_signed;
  int32_t a_zero;
  const int32_t* packed;
  Int8Results results;
};

void int8_gemm(const Int8Gemm& product);

// `a` is int8 or uint8, and `out` is row-major: int32, or bytes if the requantisation has scales.
void int8_matmul(const View& a, int32_t a_zero, const int32_t* packed, const View& out,
                 const Requantization& requantization = {});

}  // namespace alnico::cpu
