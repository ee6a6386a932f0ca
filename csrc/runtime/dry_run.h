#pragma once

#include "runtime/executable.h"

namespace alnico {

// The steps that CUDA would take for an executable of known sizes. It also compiles their kernels
// for an architecture such as 90, unless that is 0. It needs no GPU.
Report dry_run_on_cuda(const Executable& executable, int architecture);

}  // namespace alnico
