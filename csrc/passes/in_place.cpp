#include "passes/in_place.h"

#include <numeric>

namespace alnico {
namespace {

using Kind = BufferInfo::Kind;

// For each buffer, the steps that write to it, in order.
std::vector<std::vector<int>> find_writers(const Schedule& schedule) {
  std::vector<std::vector<int>> writers(schedule.buffers.size());
  for (int i = 0; i < std::ssize(schedule.steps); ++i) {
    for (const Operand& output : schedule.steps[i].outputs) writers[output.buffer].push_back(i);
  }
  return writers;
}

// Whether an operand is all of its buffer.
bool fills_buffer(const Schedule& schedule, const Operand& operand) {
  return operand.layout.offset == 0 &&
         operand.layout.bytes() == schedule.buffers[operand.buffer].bytes;
}

// Whether each element of `input` lies where the same element of `output` would in its buffer.
bool coincides(const Operand& input, const Operand& output) {
  return input.layout.offset == output.layout.offset && input.layout.shape == output.layout.shape &&
         size_of(input.layout.dtype) == size_of(output.layout.dtype) &&
         input.layout.has_strides_of(output.layout);
}

// Moves each buffer's operands to its `home`, and drops the copies that then do nothing.
void merge_buffers(Schedule& schedule, const std::vector<int>& home) {
  const auto move_home = [&](Operands& operands) {
    for (Operand& operand : operands) operand.buffer = home[operand.buffer];
  };
  move_home(schedule.outputs);
  std::vector<Step> kept;
  size_t abandonable = 0;
  for (size_t i = 0; i < schedule.steps.size(); ++i) {
    Step& step = schedule.steps[i];
    for (Step* part : {&step, step.undo.get()}) {
      if (!part) continue;
      move_home(part->inputs);
      move_home(part->outputs);
    }
    const bool is_idle = step.kind == Step::Kind::copy && step.donor == 0 &&
                         step.inputs[0].buffer == step.outputs[0].buffer &&
                         coincides(step.inputs[0], step.outputs[0]);
    if (is_idle) continue;
    abandonable += i < schedule.commit_step;
    kept.push_back(std::move(step));
  }
  schedule.steps = std::move(kept);
  schedule.commit_step = abandonable;
}

std::vector<int> own_homes(const Schedule& schedule) {
  std::vector<int> home(schedule.buffers.size());
  std::iota(home.begin(), home.end(), 0);
  return home;
}

// Moves the steps that write `is_target` buffers, and all that follow from them, behind the commit.
void defer_writes(Schedule& schedule, const std::vector<bool>& is_target) {
  std::vector<Step>& steps = schedule.steps;
  const auto writers = find_writers(schedule);

  // A step can move if it cannot fail, and no step that has to stay needs its result.
  std::vector<bool> can_move(steps.size()), is_needed_early(schedule.buffers.size());
  for (size_t i = steps.size(); i-- > 0;) {
    const Step& step = steps[i];
    if (step.kind != Step::Kind::general) {
      const int result = step.outputs[0].buffer;
      can_move[i] = writers[result].size() == 1 && !is_needed_early[result];
    }
    if (!can_move[i])
      step.for_each_operand(
          [&](const Operand& operand) { is_needed_early[operand.buffer] = true; });
  }

  std::vector<Step> early, late;
  std::vector<bool> is_written_late(schedule.buffers.size());
  const auto comes_late = [&](const Operand& input) { return is_written_late[input.buffer]; };
  for (size_t i = 0; i < steps.size(); ++i) {
    Step& step = steps[i];
    const bool moves = can_move[i] && (is_target[step.outputs[0].buffer] ||
                                       std::ranges::any_of(step.inputs, comes_late));
    if (moves) is_written_late[step.outputs[0].buffer] = true;
    (moves ? late : early).push_back(std::move(step));
  }
  schedule.commit_step = early.size();
  steps = std::move(early);
  std::ranges::move(late, std::back_inserter(steps));
}

// Finds the buffers that can lie in that of the input which an output replaces.
class InputReuse {
 public:
  InputReuse(const Schedule& schedule, bool transactional)
      : schedule_(schedule),
        transactional_(transactional),
        writers_(find_writers(schedule)),
        live_(live_ranges(schedule)) {}

  std::vector<int> buffers_for(int result, int input) const {
    if (writers_[result].empty() ||
        schedule_.buffers[result].bytes != schedule_.buffers[input].bytes)
      return {};
    const int writer = writers_[result].front();
    if (std::cmp_less(writer, schedule_.commit_step)) return updates_from(input, result);
    return can_write_over(writer, input) ? std::vector{result} : std::vector<int>();
  }

 private:
  // For an elementwise step.
  bool can_write_over(int index, int input) const {
    const Step& step = schedule_.steps[index];
    // A later step would find the new elements where it wants the old.
    if (live_[input].last_step > index) return false;
    // A transposed or broadcast view would read elements that the step has already replaced.
    return std::ranges::all_of(step.inputs, [&](const Operand& operand) {
      return operand.buffer != input || coincides(operand, step.outputs[0]);
    });
  }

  // The buffers on the way from `input` to `result`, if each is an updated copy of the one before.
  std::vector<int> updates_from(int input, int result) const {
    std::vector<int> buffers;
    for (int buffer = result; buffer != input;) {
      const std::vector<int>& writers = writers_[buffer];
      if (writers.empty()) return {};  // A constant, or another input.
      const Step& copy = schedule_.steps[writers.front()];
      if (copy.kind != Step::Kind::copy || copy.donor != 0) return {};
      const Operand& source = copy.inputs[0];
      // The updates would miss elements, or find them in other places.
      if (!fills_buffer(schedule_, source) || !fills_buffer(schedule_, copy.outputs[0]) ||
          !coincides(source, copy.outputs[0]))
        return {};
      // Someone still wants the elements as they were before the update.
      if (live_[source.buffer].last_step != writers.front() ||
          schedule_.buffers[source.buffer].kind == Kind::output)
        return {};
      // A failure later in the run could not be taken back.
      const auto has_undo = [&](int writer) { return schedule_.steps[writer].undo != nullptr; };
      if (transactional_ && !std::all_of(writers.begin() + 1, writers.end(), has_undo)) return {};
      buffers.push_back(std::exchange(buffer, source.buffer));
    }
    return buffers;
  }

  const Schedule& schedule_;
  bool transactional_;
  std::vector<std::vector<int>> writers_;
  std::vector<LiveRange> live_;
};

}  // namespace

void update_in_place(Schedule& schedule, const std::map<int, int>& overwrites, bool transactional) {
  if (overwrites.empty()) return;
  std::vector<bool> is_target(schedule.buffers.size());
  for (const auto& [output, input] : overwrites) is_target[schedule.outputs[output].buffer] = true;
  defer_writes(schedule, is_target);

  std::vector<int> home = own_homes(schedule);
  const InputReuse reuse(schedule, transactional);
  for (const auto& [output, input] : overwrites) {
    for (int buffer : reuse.buffers_for(schedule.outputs[output].buffer, input))
      home[buffer] = input;
  }
  merge_buffers(schedule, home);
  for (Step& step : schedule.steps) {
    if (step.undo && schedule.buffers[step.outputs[0].buffer].kind != Kind::input)
      step.undo = nullptr;
  }
}

void donate_buffers(Schedule& schedule) {
  std::vector<BufferInfo>& buffers = schedule.buffers;
  const std::vector<LiveRange> live = live_ranges(schedule);
  std::vector<int> home = own_homes(schedule);
  for (int i = 0; i < std::ssize(schedule.steps); ++i) {
    const Step& step = schedule.steps[i];
    if (step.donor < 0) continue;
    const Operand &donor = step.inputs[step.donor], &result = step.outputs[0];
    const bool donor_dies =
        buffers[donor.buffer].kind == Kind::temporary && live[donor.buffer].last_step == i;
    const bool result_is_new =
        buffers[result.buffer].kind != Kind::input && live[result.buffer].first_step == i;
    // The step could still read another view of the donor after it has begun to write.
    const bool is_read_once = std::ranges::count(step.inputs, donor.buffer, &Operand::buffer) == 1;
    if (!donor_dies || !result_is_new || !is_read_once || !fills_buffer(schedule, donor) ||
        !fills_buffer(schedule, result) || !coincides(donor, result))
      continue;
    // If the result is an output, the donor is computed in that output's memory.
    home[result.buffer] = home[donor.buffer];
    buffers[home[donor.buffer]] = buffers[result.buffer];
  }
  merge_buffers(schedule, home);
}

}  // namespace alnico
