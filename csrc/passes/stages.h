// Cutting a graph where a shape depends on data, since nothing after that can be planned before it.
#pragma once

#include "ir/graph.h"

namespace alnico {

// Stages hand tensors on through a list, which starts as the graph's inputs and grows by the
// outputs of each stage. The last stage's outputs are the graph's.
struct Stage {
  GraphPtr graph;
  std::vector<int> inputs;  // Positions in that list.
  // For a stage that is one dynamic node: its results' types, whose symbols later stages use.
  Types dynamic_results;

  bool is_dynamic() const { return !dynamic_results.empty(); }
};

std::vector<Stage> split_into_stages(const Graph& graph);

}  // namespace alnico
