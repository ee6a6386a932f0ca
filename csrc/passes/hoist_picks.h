// Computing only the row that is read. A classifier picks one token of its last layer, and a
// language model the last one's logits, so the products that lead to the other rows are not needed.
#pragma once

#include "ir/graph.h"

namespace alnico {

// Values of the graph that equal `outputs`, and in which picks come before the products that they
// follow. They still depend on the very values in `kept`. The nodes that this needs are appended,
// so that the gradient can take the shorter way too.
Values hoist_picks(Graph& graph, const Values& outputs, const Values& kept);

// The same as a pass.
GraphPtr hoist_picks(const Graph& graph);

}  // namespace alnico
