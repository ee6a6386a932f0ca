// From the source of kernels to machine code, by NVRTC or from a cache on disk.
#pragma once

#include <string>
#include <vector>

namespace alnico::cuda {

// Each source follows the prelude. This needs no GPU.
//
// The cache is the folder ALNICO_CACHE_DIR, or else "alnico" in the user's cache folder. An entry
// is the whole source, a checksum and the code, so one that is damaged or belongs to another source
// is noticed, and compiled again.
std::vector<std::string> compile_kernels(const std::vector<std::string>& sources, int architecture);

}  // namespace alnico::cuda
