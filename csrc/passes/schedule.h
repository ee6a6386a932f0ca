// A graph of known sizes as a list of steps over numbered buffers, with every layout chosen.
#pragma once

#include <memory>

#include "ir/backend.h"

namespace alnico {

struct Origin;

// Elements in one of a schedule's buffers. A view of it has the same buffer.
struct Operand {
  Layout layout;
  int buffer = -1;

  Operand with(Layout view) const { return {std::move(view), buffer}; }
  bool operator==(const Operand&) const = default;
};
using Operands = std::vector<Operand>;

struct BufferInfo {
  enum class Kind { input, constant, temporary, output };
  Kind kind;
  int64_t bytes;
  int index = 0;                     // Of an input or output.
  const Storage* storage = nullptr;  // Of a constant.
};

// What a back end does for a step. Only that back end looks inside.
struct Work {
  virtual ~Work();
};

struct Step {
  enum class Kind {
    general,
    // It cannot fail, and each element of its output comes from the same element of the broadcast
    // inputs.
    elementwise,
    copy,  // Elementwise, and its output equals its one input.
  };

  Operands inputs, outputs;
  std::shared_ptr<const Work> work = {};
  Kind kind = Kind::general;
  // The input whose buffer the output may take if nothing reads it afterwards, or -1.
  int donor = -1;
  // It is dropped if nothing reads its output, as when later steps have done its work themselves.
  bool is_optional = false;
  double flops = 0;
  std::string name = {};
  const Origin* origin = nullptr;  // That of its kernel's node, if it has one.
  // For a step that updates part of its first output: puts back what it replaced.
  std::shared_ptr<Step> undo = {};

  template <class Derived>
  const Derived& work_as() const {
    return static_cast<const Derived&>(*work);
  }
  // Its inputs, and then its outputs.
  void for_each_operand(FunctionRef<void(const Operand&)> visit) const;
};

// It refers to the nodes and constants of its graph.
//
// A program runs the steps before `commit_step`, any of which may fail or be interrupted. If one
// does, it runs the `undo` of those that finished, latest first, and the inputs are as they were.
// The remaining steps cannot fail, and write over inputs for good.
struct Schedule {
  std::vector<BufferInfo> buffers;  // Those of the graph's inputs come first, in order.
  std::vector<Step> steps;
  Operands outputs;  // One that lies in an input's buffer has replaced that input.
  size_t commit_step = 0;

  std::vector<StepReport> report(Device device) const;
};

// Replaces the steps before the commit, and then those after it.
void rewrite_phases(Schedule& schedule, FunctionRef<std::vector<Step>(std::vector<Step>)> rewrite);

// The first and the last step that touch a buffer. What an `undo` needs lasts until the commit.
struct LiveRange {
  static constexpr int kNever = -1;
  int first_step = kNever, last_step = kNever;
};
std::vector<LiveRange> live_ranges(const Schedule& schedule);

}  // namespace alnico
