// Single operations and copies, each by a cached graph of its own.
#pragma once

#include "backends/metal/objc.h"

namespace alnico::metal {

// As in `Backend` and `DeviceMemory`.
Tensors evaluate(const Call& call, const Types& results);
void copy_elements(const Tensor& target, const Tensor& source);

// Frees the cached graphs.
void forget_graphs();

}  // namespace alnico::metal
