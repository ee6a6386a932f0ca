// Derivatives as linear maps, which can be applied later, or to a whole basis at once.
#pragma once

#include "ir/graph.h"

namespace alnico {

struct LinearMap {
  GraphPtr graph;    // It takes the vectors, and then the residuals.
  Values residuals;  // What it needs of the function's own work.
};

// From a cotangent for each output to the gradients by `wrt`.
LinearMap pullback_of(const Values& outputs, const Values& wrt);

// Emits a map's graph here. The residuals may be the results of having run the function.
Values apply_pullback(const Graph& graph, const Values& cotangents, const Values& residuals);

// Each Jacobian has the axes of its output, and then those of its source.
Values forward_jacobians(const Values& outputs, const Value& source);
Values reverse_jacobians(const Value& output, const Values& sources);

}  // namespace alnico
