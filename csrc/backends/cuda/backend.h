#pragma once

#include "ir/backend.h"

namespace alnico::cuda {

// Fails, saying what is missing, if that GPU is not usable.
const Backend& backend(int index);
// Empty if there is no driver.
std::vector<Device> usable_devices();
// Returns unused memory to the system.
void trim();

// Folders that may hold NVIDIA's Python packages.
void set_package_folders(std::vector<std::string> folders);

// The back end without a GPU: compiling with it runs NVRTC for an architecture, such as 90, on all
// the kernels of a graph, unless that is 0. Its programs cannot run.
std::unique_ptr<Backend> dry_backend(int architecture);

}  // namespace alnico::cuda
