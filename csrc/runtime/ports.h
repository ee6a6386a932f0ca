// The named inputs, outputs and variables of an executable, and checking arguments against them.
#pragma once

#include "ir/function.h"

namespace alnico {

struct Port {
  std::string name;
  Type type;
};
using Ports = std::vector<Port>;

// What has no name is called input0, output0, variable0 and so on. A second variable w is w.1.
Ports describe_inputs(const Function& function);
Ports describe_outputs(const Function& function, std::vector<std::string> names);
Ports describe_variables(const Function& function);

// For messages: 'a', 'b'.
std::string list_names(const Ports& ports);
// Fails, naming what is missing, unless there is one argument for each input.
void check_count(const Ports& inputs, size_t count);
// Runs `check`, and names an output in its errors.
void for_output(const Port& port, FunctionRef<void()> check);

// The sizes that arguments give to the inputs' symbols. Fails if one does not fit its input.
Bindings bind_sizes(const Ports& inputs, std::span<const Type> given);
Bindings bind_sizes(const Ports& inputs, std::span<const Shape> shapes);
Bindings bind_sizes(const Ports& inputs, std::span<const Tensor> tensors);

}  // namespace alnico
