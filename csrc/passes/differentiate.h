// Reverse-mode differentiation. Gradients are more nodes, so they have gradients in turn.
#pragma once

#include "ir/graph.h"

namespace alnico {

// The gradients of the sum of `outputs[i] * cotangents[i]` with respect to each of `wrt`, which
// are values of one graph, or variables. A cotangent may be null, for ones. Complex gradients
// follow PyTorch: they point in the direction of steepest ascent.
Values gradients(const Values& outputs, const Values& cotangents, const Values& wrt);
// The same, but null in place of zeros where no output depends on one of `wrt`.
Values reached_gradients(const Values& outputs, const Values& cotangents, const Values& wrt);

// The cotangents of the wanted inputs of `function`, which this applies to `b.inputs` once more.
// Where nothing depends on one, it is null.
Values pull_back(FunctionRef<Values(const Values&)> function, const Backward& b);
// Puts zeros in place of those nulls.
Values or_zeros(Values cotangents, const Backward& b);

// For forward mode too: the graph of these values, once `wrt` is found fit to differentiate by.
Graph& graph_to_differentiate(const Values& outputs, const Values& wrt);
// A caller's tangent or cotangent, which must have the shape, as a node of the type.
Value seed_for(const Type& type, const Value& seed, std::string_view role);
// What a node passes back to its wanted operands, in their types. The others get null.
Values operand_cotangents(const Node& node, const Backward& b);

// The gradient rule of branches and loops.
Values differentiate_control(const Backward& b);

}  // namespace alnico
