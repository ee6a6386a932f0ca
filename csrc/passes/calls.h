// Calls of a body that differ from the body itself only in their gradients.
#pragma once

#include "passes/regions.h"

namespace alnico {
namespace ops {

// captures...; region: the body. Its gradient runs the body again, and so keeps nothing of it.
extern const Op checkpoint;
// x: a view of it. Work on this is never merged with the same work on x.
extern const Op recomputed;

// arguments..., captures...; arguments, results; regions: forward and backward.
//
// The forward body gives so many results, and then residuals. The backward one takes a cotangent
// for each result and then those residuals, and gives a cotangent for each argument.
extern const Op custom_vjp;

}  // namespace ops

Values checkpointed(FunctionRef<Values()> body);

// What the forward body of a `custom_vjp` gives.
struct Forward {
  Values values;
  int result_count;
};

// Gives the results and the residuals.
Values with_custom_vjp(const Values& arguments, FunctionRef<Forward(const Values&)> forward,
                       ops::Body backward);

// Replaces those calls with their bodies, for a graph that will not be differentiated any more.
GraphPtr inline_calls(const Graph& graph);

}  // namespace alnico
