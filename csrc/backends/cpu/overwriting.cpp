#include "backends/cpu/overwriting.h"

namespace alnico::cpu {
namespace {

using Kind = BufferInfo::Kind;

// Moves the steps that write `targets`, and all that follow from them, to the end if none can fail.
void defer_writes(Schedule& schedule, const std::vector<bool>& targets) {
  std::vector<Step>& steps = schedule.steps;
  std::vector<bool> is_pinned(schedule.buffers.size()), is_deferred(schedule.buffers.size());
  std::vector<bool> can_move(steps.size());
  for (size_t i = steps.size(); i-- > 0;) {
    can_move[i] = steps[i].is_pointwise && !is_pinned[steps[i].outputs[0].buffer];
    for (const Operand& input : steps[i].inputs)
      is_pinned[input.buffer] = is_pinned[input.buffer] || !can_move[i];
  }
  std::vector<Step> early, late;
  for (size_t i = 0; i < steps.size(); ++i) {
    const int result = steps[i].outputs[0].buffer;
    const auto follows = [&](const Operand& input) { return is_deferred[input.buffer]; };
    is_deferred[result] =
        can_move[i] && (targets[result] || std::ranges::any_of(steps[i].inputs, follows));
    (is_deferred[result] ? late : early).push_back(std::move(steps[i]));
  }
  schedule.committing = early.size();
  steps = std::move(early);
  std::ranges::move(late, std::back_inserter(steps));
}

}  // namespace

void overwrite_inputs(Schedule& schedule, const std::map<int, int>& overwrites) {
  auto& [buffers, steps, outputs, committing] = schedule;
  committing = steps.size();
  if (overwrites.empty()) return;
  std::vector<bool> targets(buffers.size());
  for (const auto& [output, input] : overwrites) targets[outputs[output].buffer] = true;
  defer_writes(schedule, targets);

  std::vector<int> writer(buffers.size(), -1), last_use(buffers.size(), -1);
  for (int i = 0; i < std::ssize(steps); ++i) {
    for (const Operand& operand : steps[i].outputs) writer[operand.buffer] = i;
    for (const Operand& operand : steps[i].inputs) last_use[operand.buffer] = i;
  }
  // Whether a step is done with each element of a buffer by the time it writes that of its result.
  const auto can_replace = [&](int i, int buffer) {
    const auto is_safe = [&](const Operand& input) {
      return input.buffer != buffer || ((steps[i].is_pointwise || &input == &steps[i].inputs[0]) &&
                                        input.layout.shape == steps[i].outputs[0].layout.shape &&
                                        input.layout.is_contiguous() && input.layout.offset == 0);
    };
    return last_use[buffer] <= i && steps[i].outputs[0].layout.is_contiguous() &&
           std::ranges::all_of(steps[i].inputs, is_safe);
  };

  // The buffers of the inputs come first, in order.
  for (const auto& [output, input] : overwrites) {
    const int result = outputs[output].buffer;
    if (writer[result] < 0 || buffers[result].bytes != buffers[input].bytes) continue;
    std::vector<int> replaced;
    if (std::cmp_greater_equal(writer[result], committing)) {
      if (can_replace(writer[result], input)) replaced = {result};
    } else {
      int buffer = result;
      for (int i; (i = writer[buffer]) >= 0 && steps[i].checkpoint;
           buffer = steps[i].inputs[0].buffer) {
        const int source = steps[i].inputs[0].buffer;
        if (!can_replace(i, source) || buffers[source].kind == Kind::output) break;
        replaced.push_back(buffer);
      }
      if (buffer != input) replaced.clear();
    }
    for (int buffer : replaced) buffers[buffer] = buffers[input];
  }
}

}  // namespace alnico::cpu
