// Turning a graph into a schedule. This decides the steps, the layouts and which buffers are
// shared. A back end derives from `Scheduler`, and says only how each step is done.
#pragma once

#include <unordered_map>

#include "passes/fusion.h"
#include "passes/schedule.h"

namespace alnico {

// Elementwise operations that run as one. Registers number the inputs and then the results, and the
// last register is the chain's result.
struct Chain {
  struct Instruction {
    const Op* op;
    const Attrs* attrs;
    DType dtype;
    SmallVector<int, 3> operands;
  };

  Operands inputs;
  std::vector<Instruction> instructions = {};

  DType register_dtype(size_t index) const {
    return index < inputs.size() ? inputs[index].layout.dtype
                                 : instructions[index - inputs.size()].dtype;
  }
  DType dtype() const { return register_dtype(inputs.size() + instructions.size() - 1); }
};

// One operation to lower, whose results are not all empty.
struct Site {
  const Op& op;
  const Attrs& attrs;
  Operands inputs;
  std::vector<Layout> results;  // Row-major. The back end may lay them out otherwise.

  // The epilogue of a product, in this order. A back end resets the first part that it has not
  // applied and all after it, and those become a step of their own.
  std::optional<Operand> bias = {}, residual = {};
  std::optional<float> low = {}, high = {};
  std::optional<Chain> activation = {};  // Its first input stands for the result so far.

  // Where the result must go: a part of a concatenation, or the best layout for an `interleave`.
  std::optional<Operand> destination = {};
};

class Scheduler {
 public:
  Operand temporary(const Layout& layout);
  // A new temporary with the elements of `source`. If nothing needs the source afterwards and the
  // layouts agree, the copy is dropped and the two share a buffer. So a step that updates a tensor
  // is lowered as a copy and an update, and runs in place whenever it can.
  Operand copied(const Operand& source, const Layout& layout);
  Operand row_major_copy(const Operand& source);
  // Whether a step that updates this operand needs an `undo`, since it may stand for an input.
  bool needs_undo(const Operand& target) const { return may_be_input_[target.buffer]; }

  void add(Step step);
  void add_copy(const Operand& target, const Operand& source);
  // Evaluates a chain into `target`, to whose shape its inputs broadcast.
  void add_map(Chain chain, const Operand& target);

  const BufferInfo& buffer_of(const Operand& x) const { return schedule_.buffers[x.buffer]; }

 protected:
  explicit Scheduler(const FusionRules& rules) : rules_(rules) {}
  virtual ~Scheduler();

  Schedule schedule_graph(const Graph& graph, const CompileOptions& options);
  // One eager call, on operands from `add_buffer`. Its results may have any dense layout.
  Schedule schedule_call(const Call& call, Operands inputs, const Types& results);
  Schedule finish(Operands outputs, const std::map<int, int>& overwrites = {});
  Operand add_buffer(const Layout& layout, const BufferInfo& info);

  // The step for a chain, which is a copy if it has no instructions. If it `replaces_input`, it
  // must be of the kind `elementwise`, even if that takes further steps before it.
  virtual Step lower_map(Chain chain, const Operand& target, bool replaces_input) = 0;
  // These two add their steps and return the results, each a new temporary. The terms of the
  // reduction are the chain's results, in `shape`.
  virtual Operand lower_reduction(const Site& site, const Chain& terms, const Shape& shape) = 0;
  virtual Operands lower_kernel(Site& site) = 0;
  // It may join steps, while each buffer still has one writer, or is updated in place.
  virtual void join_steps(Schedule&) {}
  // The last word on the steps, once it is known which buffers are shared.
  virtual void finish_steps(Schedule&) {}
  // What reports call a node.
  virtual std::string label(const Node& node) const { return std::string(node.op->label); }

 private:
  // The place of a value among the channels of a concatenation.
  struct Home {
    ValueId whole;
    int64_t first_channel;
  };
  using Nodes = std::vector<const Node*>;

  const Operand& operand(ValueId id);
  Chain make_chain(const Nodes& nodes, ValueId first_input);
  Operand mapped(Chain chain, const Shape& shape, bool replaces_input);
  Operands lowered(Site& site);
  void name_steps(size_t first_step, const std::string& name);
  std::string joined_labels(const Nodes& nodes) const;

  void schedule_view(const Node& node);
  void schedule_chain(const Nodes& nodes, const Node* reduction);
  void schedule_kernel(const Group& group);
  Operands place_outputs();

  void find_homes();
  std::optional<Operand> place_in_concat(const Group& group, const Layout& result);
  std::optional<Operand> place_for_reshape(const Node& node, const Layout& result);

  const FusionRules& rules_;
  Schedule schedule_;
  std::vector<bool> may_be_input_;  // For each buffer.
  bool is_transactional_ = true;

  const Graph* graph_ = nullptr;
  // For each of its values:
  Operands operands_;
  std::vector<bool> replaces_input_;
  std::vector<const Node*> last_reader_;
  std::unordered_map<ValueId, Home> homes_;
};

}  // namespace alnico
