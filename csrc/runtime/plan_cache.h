#pragma once

#include "core/cache.h"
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
  static constexpr size_t kMaxPlans = 128;

  struct Hash {
    size_t operator()(const Shape& sizes) const { return hash_numbers(0, sizes); }
  };

  std::shared_ptr<const Program> plan(const Bindings& sizes) const;

  GraphPtr graph_;
  CompileOptions options_;
  std::vector<Dim> symbols_;
  mutable Cache<Shape, std::shared_ptr<const Program>, Hash> plans_{kMaxPlans};
};

}  // namespace alnico
