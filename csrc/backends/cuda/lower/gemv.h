#pragma once

#include "backends/cuda/schedule.h"

namespace alnico::cuda {

// Lowers a product of one row and a matrix of half types whose columns are adjacent in memory, as a
// linear layer's are. Gives nothing for any other product.
std::optional<Operand> try_dense_gemv(Lowering& lowering, Site& site);

}  // namespace alnico::cuda
