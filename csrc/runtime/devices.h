// The back ends that this build has.
#pragma once

#include "ir/backend.h"

namespace alnico {

std::vector<Device> usable_devices();

// Fails, saying what is missing, if the device is not usable.
const Backend& backend_for(Device device);

// Limits the unused memory that the CPU and Metal each keep.
void limit_caches(int64_t bytes);
// Returns the unused memory of every device to the system.
void trim_devices();

// Folders that may hold NVIDIA's Python packages.
void set_package_folders(std::vector<std::string> folders);

// The instruction set whose kernels the CPU uses: "baseline", "avx2", "avx512" or "neon".
// ALNICO_ISA forces a lower one.
std::string cpu_instruction_set();
// All that this machine can run, lowest first.
std::vector<std::string> cpu_instruction_sets();

}  // namespace alnico
