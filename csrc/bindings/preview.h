// Outside `jit`, `grad` and its like trace for one call, so Python code may look at their tensors.
#pragma once

#include "bindings/bindings.h"

namespace alnico::python {

// The elements that a traced value is going to have, or null if its trace does not know its inputs.
Tensor previewed(const Value& value);
// Whether taking those elements out of the trace would lose a derivative.
bool has_derivative(const Value& value);

}  // namespace alnico::python
