// Cutting a graph into the parts that the runtime drives one by one.
#pragma once

#include "ir/graph.h"

namespace alnico {

// Stages hand tensors on through a list, which starts as the graph's inputs and grows by the
// outputs of each stage. The last stage's outputs are the graph's.
struct Stage {
  enum class Kind {
    planned,
    invariant,  // It follows from invariant inputs alone, so its results keep. It comes first.
    dynamic,    // One node whose shapes depend on data: nothing after it can be planned before it.
    foreign,    // One node that the device leaves to the CPU.
    control,    // One branch or loop.
  };

  Kind kind;
  GraphPtr graph;
  std::vector<int> inputs;  // Positions in that list.
  // For a stage of one node: its results' types, whose symbols later stages use.
  Types results;
};

// A node that `interrupts` picks gets a stage to itself.
std::vector<Stage> split_into_stages(const Graph& graph, FunctionRef<bool(const Node&)> interrupts);

}  // namespace alnico
