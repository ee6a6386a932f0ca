// Writing a program's results over the inputs that they replace, as variables and loops want.
#pragma once

#include "backends/cpu/schedule.h"

namespace alnico::cpu {

// A failed run must leave its inputs as they were. So elementwise steps that overwrite one move to
// the end, after all that can fail, and scatters save what they replace. Where neither is possible
// the result stays a new tensor.
void overwrite_inputs(Schedule& schedule, const std::map<int, int>& overwrites);

}  // namespace alnico::cpu
