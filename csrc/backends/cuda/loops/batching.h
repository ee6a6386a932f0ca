#pragma once

#include "passes/schedule.h"

namespace alnico::cuda {

// Makes one launch of neighbouring steps that have the same elementwise kernel and do not depend on
// each other, as an optimiser has for its parameters.
void batch_launches(Schedule& schedule);

}  // namespace alnico::cuda
