// From the source of kernels to machine code, by NVRTC or from a cache on disk.
#pragma once

#include <string>
#include <vector>

namespace alnico::cuda {

// A source may include the files of kernels/. This needs no GPU.
std::vector<std::string> compile_kernels(const std::vector<std::string>& sources, int architecture);

}  // namespace alnico::cuda
