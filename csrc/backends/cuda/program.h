#pragma once

#include "backends/cuda/schedule.h"

namespace alnico::cuda {

// `graph`, if it is set, holds the schedule's constants.
std::unique_ptr<Program> make_program(Context& context, Schedule schedule, GraphPtr graph);

// Runs a schedule from `schedule_call` or `schedule_copy`.
Tensors run_once(Context& context, Schedule schedule, const Tensors& inputs);

}  // namespace alnico::cuda
