#pragma once

#include "backends/cuda/schedule.h"

namespace alnico::cuda {

std::unique_ptr<Program> make_program(Context& context, GraphPtr graph,
                                      const CompileOptions& options);

// Runs a schedule from `lower_call` or `lower_copy`, on inputs like those it was made for.
using EagerPlan = std::function<Tensors(const Tensors& inputs)>;
EagerPlan make_eager_plan(Context& context, Schedule schedule);

}  // namespace alnico::cuda
