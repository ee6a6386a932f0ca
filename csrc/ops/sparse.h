// Sparse matrices, as vectors of values, rows and columns. Entries in one place add up.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// values, rows, columns, x (K, N); count, which is that of the rows. Gives (count, N).
extern const Op sparse_matmul;

// offsets; count. The row of each of `count` entries, given where each row starts and the last
// ends.
extern const Op expand_offsets;

}  // namespace alnico::ops
