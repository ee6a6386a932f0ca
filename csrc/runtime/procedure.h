// A graph as the runtime drives it: stage by stage, for any sizes.
#pragma once

#include "ir/backend.h"
#include "ir/function.h"
#include "passes/stages.h"

namespace alnico {

// What an executable does for one set of input shapes.
struct Report {
  std::vector<StepReport> steps;
  int64_t arena_bytes = 0;
  // False if later steps depend on sizes that only running can tell.
  bool complete = true;
};

// For each output that is a variable's new value, the input that was its old one.
inline std::map<int, int> overwrites_of(const Function& function) {
  std::map<int, int> pairs;
  int output = function.output_count();
  for (int variable : function.assigned) pairs[output++] = function.input_count() + variable;
  return pairs;
}

// The graph with these inputs marked as invariant, and these to be overwritten.
GraphPtr with_signature(const Graph& graph, const std::vector<bool>& invariant,
                        std::map<int, int> overwrites);

// Runs one stage. Operands and results are contiguous, and the results are new.
class Runner {
 public:
  virtual ~Runner() = default;
  // Adds the sizes that it finds to `sizes`, and its steps and their times to any `report`.
  virtual Tensors run(std::span<const Tensor> operands, Bindings& sizes, Report* report) const = 0;
  virtual void explain(const Bindings& sizes, Report& report) const = 0;
  // Null, unless running the stage is just running a program.
  virtual std::shared_ptr<const Program> program(const Bindings&) const { return nullptr; }
};

// Any number of threads may run it at once.
class Procedure {
 public:
  // Takes the graph as it is.
  Procedure(const Graph& graph, const CompileOptions& options);
  // Optimises it first. Work on the `invariant` inputs alone is left to `prepare`.
  static Procedure optimized(const Graph& graph, const std::vector<bool>& invariant,
                             std::map<int, int> overwrites, const CompileOptions& options);

  // The results hold for as long as the invariant inputs do.
  Tensors prepare(const Tensors& inputs) const;
  // Takes contiguous tensors that fit `sizes`, as `Program::run` does. It calls `approve` when
  // `sizes` binds all those of `results`, and no input has been overwritten yet.
  Tensors run(
      Tensors inputs, const Tensors& prepared, Bindings& sizes, Report* report,
      FunctionRef<void()> approve = [] {}) const;
  void explain(const Bindings& sizes, Report& report) const;

  // The one program that it is for these sizes, or null, and which inputs that program takes.
  std::pair<std::shared_ptr<const Program>, std::vector<int>> sole_program(
      const Bindings& sizes) const;

  const std::vector<Type>& results() const { return results_; }
  bool needs_preparing() const { return invariant_.has_value(); }
  // Whether `run` adds to its bindings.
  bool finds_sizes() const { return finds_sizes_; }

 private:
  struct PlannedStage {
    std::vector<int> inputs;
    std::unique_ptr<Runner> runner;
    std::vector<int> last_uses = {};  // Those of its inputs that no later stage reads.

    Tensors run(const Tensors& handed_on, Bindings& sizes, Report* report) const;
  };

  std::optional<PlannedStage> invariant_;
  std::vector<PlannedStage> stages_;
  std::vector<Type> results_;
  bool finds_sizes_ = false;
};

// Runs a stage of one node, and reports it as one step.
class NodeRunner : public Runner {
 public:
  NodeRunner(Stage stage, Device device) : stage_(std::move(stage)), device_(device) {}

  Tensors run(std::span<const Tensor> operands, Bindings& sizes, Report* report) const final;
  void explain(const Bindings& sizes, Report& report) const final;

 protected:
  virtual Tensors evaluate(std::span<const Tensor> operands, Bindings& sizes) const = 0;
  const Node& node() const { return stage_.graph->nodes().back(); }

  Stage stage_;
  Device device_;
  std::string note_;
};

// control.cpp
std::unique_ptr<Runner> make_control_runner(Stage stage, const CompileOptions& options);

// A graph of known sizes that has nodes which interrupt a program, as one program.
std::unique_ptr<Program> compile_stages(const Graph& graph, const CompileOptions& options);

}  // namespace alnico
