// Forward-mode differentiation. It adds nodes, as reverse mode does, and needs no rules of its own.
#pragma once

#include "ir/graph.h"

namespace alnico {

// How fast the outputs change while each of `wrt`, which are values of one graph or variables,
// changes at the rate of its seed.
Values tangents(const Values& outputs, const Values& wrt, const Values& seeds);

}  // namespace alnico
