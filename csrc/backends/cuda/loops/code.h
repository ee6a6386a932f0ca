// Turning loops into kernels.
#pragma once

#include "backends/cuda/schedule.h"

namespace alnico::cuda {

// The steps with a kernel in place of each loop. Where several blocks share a total, further
// kernels combine their parts.
std::vector<Step> with_loops_written(Lowering& lowering, std::vector<Step> steps);

}  // namespace alnico::cuda
