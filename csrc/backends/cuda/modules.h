// The kernels that are loaded on one GPU.
#pragma once

#include <mutex>
#include <span>
#include <unordered_map>

#include "backends/cuda/libraries.h"

namespace alnico::cuda {

class Modules {
 public:
  explicit Modules(int architecture) : architecture_(architecture) {}

  // Whether a kernel can start while the one before it is finishing. See kernels/geometry.cuh.
  bool overlaps_launches() const { return architecture_ >= 90; }

  // Compiles, side by side, those that are new. The context is active.
  void load(std::span<const std::string* const> sources);
  Handle kernel(const std::string& loaded_source);

 private:
  int architecture_;
  std::mutex mutex_;
  std::unordered_map<std::string, Handle> kernels_;
};

}  // namespace alnico::cuda
