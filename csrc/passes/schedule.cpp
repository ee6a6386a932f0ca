#include "passes/schedule.h"

namespace alnico {
namespace {

std::vector<Type> types_of(const Operands& operands) {
  std::vector<Type> types;
  for (const auto& [layout, buffer] : operands)
    types.push_back({layout.dtype, to_dims(layout.shape)});
  return types;
}

}  // namespace

Work::~Work() = default;

void Step::for_each_operand(FunctionRef<void(const Operand&)> visit) const {
  for (const Operand& input : inputs) visit(input);
  for (const Operand& output : outputs) visit(output);
}

std::vector<StepReport> Schedule::report(Device device) const {
  std::vector<StepReport> reports;
  for (const Step& step : steps)
    reports.push_back(
        {step.name, device, types_of(step.inputs), types_of(step.outputs), step.flops});
  return reports;
}

void rewrite_phases(Schedule& schedule, FunctionRef<std::vector<Step>(std::vector<Step>)> rewrite) {
  std::vector<Step>& steps = schedule.steps;
  std::vector<Step> late(std::move_iterator(steps.begin() + schedule.commit_step),
                         std::move_iterator(steps.end()));
  steps.resize(schedule.commit_step);
  steps = rewrite(std::move(steps));
  schedule.commit_step = steps.size();
  std::ranges::move(rewrite(std::move(late)), std::back_inserter(steps));
}

std::vector<LiveRange> live_ranges(const Schedule& schedule) {
  std::vector<LiveRange> ranges(schedule.buffers.size());
  const int last_abandonable = static_cast<int>(schedule.commit_step) - 1;
  for (int i = 0; i < std::ssize(schedule.steps); ++i) {
    const auto keep_until = [&](int last_step) {
      return [&, last_step](const Operand& operand) {
        LiveRange& range = ranges[operand.buffer];
        if (range.first_step == LiveRange::kNever) range.first_step = i;
        range.last_step = std::max(range.last_step, last_step);
      };
    };
    const Step& step = schedule.steps[i];
    step.for_each_operand(keep_until(i));
    if (!step.undo) continue;
    for (const Operand& input : step.undo->inputs) {
      if (input.buffer != step.outputs[0].buffer) keep_until(last_abandonable)(input);
    }
  }
  return ranges;
}

}  // namespace alnico
