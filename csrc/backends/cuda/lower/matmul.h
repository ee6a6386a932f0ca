#pragma once

#include "backends/cuda/schedule.h"

namespace alnico::cuda {

// Adds the steps of a `matmul` with its epilogue, and gives the result, which is row-major.
Operand add_product(Lowering& lowering, Site& site);

}  // namespace alnico::cuda
