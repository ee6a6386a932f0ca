#include "backends/cuda/modules.h"

#include <set>

#include "backends/cuda/compiler.h"

namespace alnico::cuda {

void Modules::load(std::span<const std::string* const> sources) {
  std::set<std::string> distinct;
  std::unique_lock lock(mutex_);
  for (const std::string* source : sources) {
    if (!kernels_.contains(*source)) distinct.insert(*source);
  }
  if (distinct.empty()) return;
  lock.unlock();  // Compiling holds no other caller up.
  const std::vector<std::string> missing(distinct.begin(), distinct.end());
  const std::vector<std::string> images = compile_kernels(missing, architecture_);
  lock.lock();
  for (size_t i = 0; i < missing.size(); ++i) {
    if (kernels_.contains(missing[i])) continue;
    Handle module, kernel;
    driver().cuModuleLoadData(&module, images[i].data());
    driver().cuModuleGetFunction(&kernel, module, "run");
    kernels_.emplace(missing[i], kernel);
  }
}

Handle Modules::kernel(const std::string& loaded_source) {
  const std::lock_guard lock(mutex_);
  return kernels_.at(loaded_source);
}

}  // namespace alnico::cuda
