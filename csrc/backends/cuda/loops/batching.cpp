#include "backends/cuda/loops/batching.h"

#include <map>

#include "backends/cuda/loops/footprint.h"
#include "backends/cuda/writer.h"

namespace alnico::cuda {
namespace {

// A batch is one more kernel to compile, which fewer members would not repay.
constexpr size_t kFewestMembers = 8;
// Half of what a kernel's arguments may take.
constexpr size_t kMostWords = 2048;

Step batch_of(std::span<const Step> members) {
  const KernelLaunch& model = *kernel_of(members[0]);
  KernelLaunch launch;
  launch.threads = model.threads;
  launch.source =
      with_entry_point(model,
                       cat("const __grid_constant__ Batch<Arguments, ", members[0].inputs.size(),
                           ", ", members.size(), "> batch"),
                       "batch.run([](const Arguments& given, Count i) { work(given, i); });");

  Step batch;
  batch.name = cat(members[0].name, " (", members.size(), " times)");
  std::vector<int64_t> ends;
  for (const Step& member : members) {
    const KernelLaunch& own = *kernel_of(member);
    std::ranges::copy(member.inputs, std::back_inserter(batch.inputs));
    std::ranges::copy(member.outputs, std::back_inserter(batch.outputs));
    std::ranges::copy(own.numbers, std::back_inserter(launch.numbers));
    ends.push_back(launch.blocks += own.blocks);
    batch.flops += member.flops;
  }
  std::ranges::copy(ends, std::back_inserter(launch.numbers));
  batch.work = std::make_shared<KernelLaunch>(std::move(launch));
  return batch;
}

// For steps that may run in any order.
void add_batches(std::vector<Step>& steps, std::vector<Step> independent) {
  if (independent.size() < kFewestMembers) {
    std::ranges::move(independent, std::back_inserter(steps));
    return;
  }
  std::map<std::string_view, std::vector<Step>> by_source;
  for (const Step& step : independent) by_source[kernel_of(step)->source].push_back(step);
  for (const auto& [source, alike] : by_source) {
    const Step& model = alike[0];
    const size_t words =
        model.inputs.size() + model.outputs.size() + kernel_of(model)->numbers.size() + 1;
    const size_t size = ceil_div(alike.size(), ceil_div(alike.size() * words, kMostWords));
    for (size_t first = 0; first < alike.size(); first += size) {
      const auto members = std::span(alike).subspan(first, std::min(size, alike.size() - first));
      if (members.size() >= kFewestMembers) {
        steps.push_back(batch_of(members));
      } else {
        std::ranges::copy(members, std::back_inserter(steps));
      }
    }
  }
}

bool can_join_batch(const Step& step) {
  const KernelLaunch* kernel = kernel_of(step);
  // The members' blocks must fit one grid.
  return kernel && kernel->is_elementwise && !step.undo && !step.inputs.empty() &&
         kernel->blocks < INT32_MAX / static_cast<int64_t>(kMostWords);
}

// Mixed precision rounds each weight just before its first use, in a launch of its own. Training
// keeps them all until the backward pass anyway, so those steps move to the front, where they
// batch.
void hoist_narrowed_inputs(std::vector<Step>& steps, const std::vector<BufferInfo>& buffers) {
  std::vector<Step> early, others;
  Footprint of_others;
  for (Step& step : steps) {
    const bool is_early =
        can_join_batch(step) && step.inputs.size() == 1 &&
        buffers[step.inputs[0].buffer].kind == BufferInfo::Kind::input &&
        buffers[step.outputs[0].buffer].bytes < step.inputs[0].layout.without_repeats().bytes() &&
        !of_others.must_precede(step);
    if (!is_early) of_others.add(step);
    (is_early ? early : others).push_back(std::move(step));
  }
  steps = std::move(early);
  std::ranges::move(others, std::back_inserter(steps));
}

}  // namespace

void batch_launches(Schedule& schedule) {
  rewrite_phases(schedule, [&](std::vector<Step> given) {
    hoist_narrowed_inputs(given, schedule.buffers);
    std::vector<Step> steps, independent;
    Footprint footprint;
    for (Step& step : given) {
      if (!can_join_batch(step) || footprint.must_precede(step)) {
        add_batches(steps, std::exchange(independent, {}));
        footprint = {};
      }
      if (can_join_batch(step)) footprint.add(step);
      (can_join_batch(step) ? independent : steps).push_back(std::move(step));
    }
    add_batches(steps, std::move(independent));
    return steps;
  });
}

}  // namespace alnico::cuda
