#pragma once

#include "ir/graph.h"

namespace alnico::cuda {

// The rewrites that suit a GPU, once for each executable.
GraphPtr prepare_graph(const Graph& graph);

}  // namespace alnico::cuda
