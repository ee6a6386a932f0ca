// The CPU's part in making a schedule: a function for each step.
#pragma once

#include <functional>

#include "backends/cpu/kernel.h"
#include "passes/schedule.h"

namespace alnico::cpu {

struct StepFunction final : Work {
  using Function = std::function<void(Views inputs, Views outputs)>;
  explicit StepFunction(Function function) : run(std::move(function)) {}

  Function run;
};

Schedule make_schedule(const Graph& graph, const CompileOptions& options);

}  // namespace alnico::cpu
