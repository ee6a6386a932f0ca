// A compiled graph.
#pragma once

#include "ir/backend.h"

namespace alnico {

class PlanCache;

struct Port {
  std::string name;
  Type type;
};

// What an executable does for one set of input shapes.
struct Report {
  std::vector<StepReport> steps;
  int64_t arena_bytes = 0;
  // False if later steps depend on sizes that only running can tell.
  bool complete = true;
};

// The graph is optimised once. The first call with new shapes plans a program for them, and plans
// are cached. Any number of threads may call one executable.
class Executable {
 public:
  // `graph` has its inputs and outputs set, as by `extract`, and no longer changes. Inputs take
  // their placeholders' names; what has no name is called input0, output0 and so on.
  Executable(GraphPtr graph, const CompileOptions& options,
             std::vector<std::string> output_names = {});
  ~Executable();

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const CompileOptions& options() const { return options_; }
  // The graph as it was given, before optimisation.
  const GraphPtr& graph() const { return source_; }
  // Fails, listing the inputs, if there is none of that name.
  int input_index(std::string_view name) const;

  // Takes tensors with any strides, and returns new contiguous ones. A null tensor is reported as
  // a missing input.
  Tensors run(std::span<const Tensor> inputs) const;
  // Runs, or if any input is traced, copies the graph into theirs.
  Values call(const Values& inputs) const;

  // Plans ahead for these input shapes, and returns the outputs' types.
  std::vector<Type> specialize(std::span<const Shape> shapes) const;
  Report explain(std::span<const Shape> shapes) const;
  // Runs `repeats` times after a warm-up, and reports each step's median time.
  Report profile(std::span<const Tensor> inputs, int repeats) const;

 private:
  Bindings bind(std::span<const Type> given) const;
  Bindings bind(std::span<const Shape> shapes) const;
  Tensors execute(std::span<const Tensor> inputs, Report* report) const;

  GraphPtr source_;
  CompileOptions options_;
  std::vector<Port> inputs_, outputs_;
  std::vector<std::unique_ptr<PlanCache>> stages_;
};

// The part of a graph that computes `outputs` from `inputs`, as a graph of its own. Any traced
// value can be an input. Fails if the outputs need a placeholder or a size that is not given.
GraphPtr extract(Graph& graph, const Values& inputs, const Values& outputs);

}  // namespace alnico
