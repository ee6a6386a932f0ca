// Choosing among the ways to do a step, by timing them.
#pragma once

#include "backends/cuda/launch.h"

namespace alnico::cuda {

// Whether a step has rivals and is large enough to repay timing them, and the user allows that.
bool is_worth_tuning(const Step& step);

// The quickest of a step's rivals, or null if none beats `launch_own`. It waits for the stream, and
// overwrites the step's outputs. The process remembers the choice.
LaunchFunction quickest_rival(const Step& step, Stream& stream, std::span<void* const> operands,
                              FunctionRef<void(Handle)> launch_own);

}  // namespace alnico::cuda
