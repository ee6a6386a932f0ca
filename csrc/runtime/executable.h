// A compiled graph.
#pragma once

#include "runtime/compile_options.h"
#include "runtime/ports.h"
#include "runtime/prepared.h"
#include "runtime/procedure.h"

namespace alnico {

// Text that travels with a model and does not affect its results, such as labels or a tokenizer.
using Metadata = std::map<std::string, std::string, std::less<>>;

// The graph is optimised once. The first call with new shapes plans a program for them, and plans
// are cached. Any number of threads may call one executable.
class Executable {
 public:
  // The function's graph no longer changes. Inputs take their placeholders' names; what has no name
  // is called input0, output0 and so on.
  Executable(Function function, const CompileOptions& options,
             std::vector<std::string> output_names = {});

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  // Those of the function, under distinct names: variable0 for none, and w.1 for a second w.
  const std::vector<Port>& variables() const { return variables_; }
  const CompileOptions& options() const { return options_; }
  // Before optimisation, but with its weights in the back end's forms.
  const Function& function() const { return source_; }
  const Metadata& metadata() const { return metadata_; }
  // Only before other threads see the executable.
  void set_metadata(Metadata metadata) { metadata_ = std::move(metadata); }
  // The same in public operations alone. The weights are unpacked for it.
  Function original() const;
  // Fails, listing the inputs, if there is none of that name.
  int input_index(std::string_view name) const;

  // Takes tensors with any strides, and returns new contiguous ones. A null tensor is reported as
  // a missing input. It makes all its assignments, or none if it fails.
  Tensors run(std::span<const Tensor> inputs) const;
  // Runs, or if any input is traced, copies the graph into theirs.
  Values call(const Values& inputs) const;

  // The same two, but over the caller's tensors. These may have any strides, and overlap inputs.
  void run_into(const TensorRefs& inputs, const TensorRefs& outputs) const;
  void call_into(const Values& inputs, const Tensors& outputs) const;

  // Plans ahead for these input shapes, and returns the outputs' types.
  std::vector<Type> specialize(std::span<const Shape> shapes) const;
  Report explain(std::span<const Shape> shapes) const;
  // Runs `repeats` times after a warm-up, and reports each step's median time.
  Report profile(std::span<const Tensor> inputs, int repeats) const;

 private:
  // What a run into buffers needs to know about one set of input shapes. See run_into.cpp.
  struct DirectRun;

  Values typed(const Values& inputs) const;
  std::shared_ptr<const DirectRun> direct_run(const TensorRefs& inputs) const;
  // The results must fit any `targets`.
  Tensors execute(std::span<const Tensor> inputs, Report* report,
                  const TensorRefs& targets = {}) const;

  Values inline_into(Graph& target, Values operands) const;

  Tensors prepared(const Tensors& inputs, uint64_t version) const;

  Function source_;
  CompileOptions options_;
  std::vector<Port> inputs_, outputs_, variables_;
  Metadata metadata_;
  Procedure procedure_;
  mutable Prepared prepared_{source_};

  // Guarded by `mutex_of(this)`.
  mutable std::vector<std::shared_ptr<const DirectRun>> direct_runs_;  // Newest last.
};

// Lets a compile in the background take in a GPU's planning too, if the inputs' sizes are known.
void plan_ahead(const Executable& executable);

// An input for a run that starts later. Unless it is borrowed, later writes do not reach it.
Value for_later(const Value& input, bool borrow);

// The part of a graph that computes `outputs` from `inputs`, with its assignments. Any traced
// value can be an input. Fails if the outputs need a placeholder or a size that is not given.
Function extract(Graph& graph, const Values& inputs, const Values& outputs);

}  // namespace alnico
