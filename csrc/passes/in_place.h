// Letting a step write over a buffer that nothing needs any more.
#pragma once

#include "passes/schedule.h"

namespace alnico {

// Writes outputs over the inputs that they replace, as variables and loops want. `overwrites` is
// that of the graph. To keep a `transactional` run able to fail cleanly, elementwise updates move
// behind all that can fail, and other updates need an `undo`. Where neither is possible the output
// stays a new tensor.
void update_in_place(Schedule& schedule, const std::map<int, int>& overwrites, bool transactional);

// Gives each step's output the buffer of its `donor`, if that is a temporary which dies there.
void donate_buffers(Schedule& schedule);

}  // namespace alnico
