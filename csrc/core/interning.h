// One copy in memory of large tensors that are equal, such as the weights and the packed weights of
// a function that was traced for many shapes.
#pragma once

#include "core/tensor.h"

namespace alnico {

// A frozen tensor with the same elements, in memory that an earlier call gave if that is still
// alive. Nothing may ever write to the argument's storage again, so it must not be a variable's.
// Small tensors, and those on a GPU, come back as they are.
Tensor interned(const Tensor& tensor);

}  // namespace alnico
