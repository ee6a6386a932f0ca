#pragma once

#include "backends/cuda/schedule.h"

namespace alnico::cuda {

// `graph` holds the schedule's constants.
std::unique_ptr<Program> make_program(Context& context, Schedule schedule, GraphPtr graph);

// Runs a schedule from `schedule_call` or `schedule_copy`, on inputs like those it was made for.
using EagerPlan = std::function<Tensors(const Tensors& inputs)>;
EagerPlan make_eager_plan(Context& context, Schedule schedule);

}  // namespace alnico::cuda
