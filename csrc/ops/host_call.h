// Calling out of a graph, as the processes of a distributed job do to exchange their gradients.
#pragma once

#include <functional>

#include "ir/op.h"

namespace alnico::ops {

// It changes contiguous tensors in place, and must not keep them.
using HostFunction = std::function<void(std::span<const Tensor>)>;

// Gives the number by which `host_call` knows a function, for the life of the process.
int64_t add_host_function(HostFunction function);
HostFunction find_host_function(int64_t number);

// operands...; function, takes_cuda. Copies of the operands, as that function has left them. Like
// any node, it may be folded or dropped, unless one operand is a variable and its result is
// assigned to that. With `takes_cuda`, the function gets a GPU's tensors where they are, once they
// are complete.
extern const Op host_call;

// Whether a node is such a call, for tensors on this device.
bool stays_on(Device device, const Op& op, const Attrs& attrs);

}  // namespace alnico::ops
