#pragma once

#include <list>

#include "runtime/procedure.h"

namespace alnico {

// The programs of one stage, for the sizes that it has met most recently.
class PlanCache final : public Runner {
 public:
  PlanCache(GraphPtr graph, const CompileOptions& options);

  Tensors run(std::span<const Tensor> operands, Bindings& sizes, Report* report) const override;
  void explain(const Bindings& sizes, Report& report) const override;
  // Plans if it must. `sizes` binds every symbol of the stage.
  std::shared_ptr<const Program> program(const Bindings& sizes) const override;

 private:
  struct Plan {
    Shape key;
    std::shared_ptr<const Program> program;
  };

  std::shared_ptr<const Program> find(const Shape& key) const;

  GraphPtr graph_;
  CompileOptions options_;
  std::vector<Dim> symbols_;
  // Guarded by `mutex_of(this)`.
  mutable std::list<Plan> plans_;  // Most recent first.
};

}  // namespace alnico
