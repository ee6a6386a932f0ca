// A computation with state, as a pure graph and a list of the variables that it stands for.
#pragma once

#include "ir/graph.h"

namespace alnico {

// The graph's inputs end with the value of each variable, and its outputs with the new value of
// each assigned one. No node refers to a variable.
struct Function {
  GraphPtr graph;
  Variables variables = {};
  std::vector<int> assigned = {};  // Distinct positions in `variables`.

  // Without the variables.
  int input_count() const { return static_cast<int>(graph->inputs.size() - variables.size()); }
  int output_count() const { return static_cast<int>(graph->outputs.size() - assigned.size()); }
};

}  // namespace alnico
