// The matrix products that the float32 GEMM does not take. Both operands are stacks of matrices,
// whose leading axes broadcast, and the output is contiguous.
#pragma once

#include "core/layout.h"

namespace alnico::cpu {

// The strides of a stack of matrices along broadcast batch axes.
Shape batch_strides(const Layout& matrices, const Shape& batch);

// Whether setting a kernel up for each pair of float matrices would take longer than plain loops.
bool is_tiny_product(const Layout& a, const Layout& b);
void tiny_matmul(const View& a, const View& b, const View& out);

void float64_matmul(const View& a, const View& b, const View& out);
void complex_matmul(const View& a, const View& b, const View& out);
// Its operands have adjacent columns. Overflow wraps.
void integer_matmul(const View& a, const View& b, const View& out);

}  // namespace alnico::cpu
