// Finding the GPUs, and starting the driver.
#pragma once

#include <vector>

#include "core/os/fork.h"

namespace alnico::cuda {

os::ForkGuard& fork_guard();

// Starts the driver, and gives the architecture of a GPU, such as 90. Fails, saying what is
// missing, if that GPU is not usable.
int usable_architecture(int index);

// The GPUs for which that would succeed. It makes no context, and where NVIDIA's management library
// can tell, it does not start the driver either: a process that only lists devices can still fork.
std::vector<int> usable_gpus();

}  // namespace alnico::cuda
