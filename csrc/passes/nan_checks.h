// Stopping at the first NaN or infinity.
//
// An operation fails if its result holds NaN, or if it makes an infinity from finite operands. So a
// mask of -inf is allowed, and so is whatever an operation computes on the way and then discards.
#pragma once

#include "ir/graph.h"

namespace alnico {

namespace ops {
// x, and three bools: whether it holds NaN, whether an operand did, and whether it holds a new
// infinity; operation. It gives a copy of x, or fails and names that operation.
extern const Op debug_nans;
}  // namespace ops

// It applies to eager operations, and to the executables that are compiled while it is on.
void set_nan_checks(bool are_on);
bool are_nan_checks_on();

GraphPtr add_nan_checks(const Graph& graph);

}  // namespace alnico
