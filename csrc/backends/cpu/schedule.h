// A graph as a list of steps over numbered buffers, with every layout chosen.
#pragma once

#include <functional>

#include "backends/cpu/kernel.h"
#include "ir/backend.h"
#include "passes/placement.h"

namespace alnico::cpu {

struct Step {
  std::vector<Operand> inputs, outputs;
  // Which input the output may overwrite if nothing needs it afterwards, or -1.
  int overwrites = -1;
  std::function<void(Views inputs, Views outputs)> run;
  std::string name;
  double flops = 0;
  // It cannot fail, and each element of its output comes from the same one of the broadcast inputs.
  bool is_pointwise = false;
  // If it has one, it can run over its first input. See `Kernel::checkpoint`.
  std::function<std::function<void()>(Views inputs)> checkpoint = {};
};

// It refers to the graph's nodes and constants.
struct Schedule {
  std::vector<BufferInfo> buffers;
  std::vector<Step> steps;
  std::vector<Operand> outputs;
  size_t committing = 0;  // From this step on, a run can no longer be abandoned.
};

Schedule make_schedule(const Graph& graph, bool fuse);

}  // namespace alnico::cpu
