#pragma once

#include <unordered_set>

#include "passes/schedule.h"

namespace alnico::cuda {

// The buffers that some steps touch.
class Footprint {
 public:
  void add(const Step& step) {
    for (const Operand& x : step.inputs) read_.insert(x.buffer);
    for (const Operand& x : step.outputs) written_.insert(x.buffer);
    if (step.undo) add(*step.undo);
  }

  // Whether a later step has to stay after them.
  bool must_precede(const Step& step) const {
    const auto is_written = [&](const Operand& x) { return written_.contains(x.buffer); };
    const auto is_touched = [&](const Operand& x) {
      return is_written(x) || read_.contains(x.buffer);
    };
    return std::ranges::any_of(step.inputs, is_written) ||
           std::ranges::any_of(step.outputs, is_touched) || (step.undo && must_precede(*step.undo));
  }

 private:
  std::unordered_set<int> read_, written_;
};

}  // namespace alnico::cuda
