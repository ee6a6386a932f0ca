#pragma once

#include <list>
#include <mutex>

#include "ir/backend.h"
#include "passes/stages.h"

namespace alnico {

// The programs of one stage, for the sizes that it has met most recently.
class PlanCache {
 public:
  PlanCache(Stage stage, const CompileOptions& options);

  const Stage& stage() const { return stage_; }
  // Plans if it must. `sizes` binds every symbol of the stage.
  std::shared_ptr<const Program> program(const Bindings& sizes);

 private:
  struct Plan {
    Shape key;
    std::shared_ptr<const Program> program;
  };

  std::shared_ptr<const Program> find(const Shape& key);

  Stage stage_;
  CompileOptions options_;
  std::vector<Dim> symbols_;
  std::mutex mutex_;
  std::list<Plan> plans_;  // Most recent first.
};

}  // namespace alnico
