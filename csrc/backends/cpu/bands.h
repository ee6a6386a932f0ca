// Running neighbouring steps on a few rows of their images at a time, so that what they hand on
// never leaves the cache. It joins a depthwise convolution with its pointwise neighbours, and an
// elementwise step, such as a batch norm or the scaling of squeeze-and-excite, with either.
#pragma once

#include "passes/schedule.h"

namespace alnico::cpu {

void join_in_bands(Schedule& schedule);

}  // namespace alnico::cpu
