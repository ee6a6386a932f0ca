#include "runtime/plan_cache.h"

#include <cstdio>

#include "passes/passes.h"
#include "runtime/devices.h"

namespace alnico {
namespace {

constexpr size_t kMaxPlans = 128;

}  // namespace

PlanCache::PlanCache(Stage stage, const CompileOptions& options)
    : stage_(std::move(stage)), options_(options) {
  for (const Node& node : stage_.graph->nodes()) {
    node.attrs.for_each_symbol([&](const Dim& symbol) {
      if (std::ranges::find(symbols_, symbol) == symbols_.end()) symbols_.push_back(symbol);
    });
  }
}

std::shared_ptr<const Program> PlanCache::find(const Shape& key) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(plans_, key, &Plan::key);
  if (found == plans_.end()) return nullptr;
  plans_.splice(plans_.begin(), plans_, found);
  return found->program;
}

std::shared_ptr<const Program> PlanCache::program(const Bindings& sizes) {
  Shape key;
  for (const Dim& symbol : symbols_) key.push_back(sizes.find(symbol)->value());
  if (auto cached = find(key)) return cached;

  // Without the lock, so that planning holds no other caller up.
  const Backend& backend = backend_for(options_.device);
  const GraphPtr graph = specialize(*stage_.graph, sizes, backend, options_.optimization_level);
  const std::shared_ptr<const Program> planned = backend.compile(graph, options_);
  if (options_.verbose) {
    std::vector<Type> types;
    for (ValueId id : graph->inputs) types.push_back(graph->type(id));
    std::fputs(cat("alnico: planned ", planned->steps().size(), " steps and an arena of ",
                   planned->arena_bytes(), " bytes for (", join(types), ")\n")
                   .c_str(),
               stderr);
  }
  const std::lock_guard lock(mutex_);
  plans_.push_front({key, planned});
  if (plans_.size() > kMaxPlans) plans_.pop_back();
  return planned;
}

}  // namespace alnico
