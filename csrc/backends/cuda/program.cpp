#include "backends/cuda/program.h"

#include <deque>

#include "core/interrupt.h"
#include "passes/arena.h"

namespace alnico::cuda {
namespace {

using Kind = BufferInfo::Kind;
using Addresses = std::vector<std::byte*>;

// Replaying saves the host about as much time for each step as copying this many bytes takes.
constexpr int64_t kBytesPerLaunch = 2 << 20;
constexpr size_t kFewestReplayedSteps = 4;
// cuBLAS and cuDNN have their quickest kernels for addresses that are multiples of this.
constexpr int64_t kSlotBytes = 256;

int64_t misalignment(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % kBufferAlignment;
}

class CudaProgram final : public Program {
 public:
  CudaProgram(Context& context, Schedule schedule, GraphPtr graph)
      : context_(context),
        graph_(std::move(graph)),
        schedule_(std::move(schedule)),
        places_(schedule_.buffers.size()) {
    std::vector<const std::string*> sources;
    for (const Step& step : schedule_.steps) {
      if (!step.call) sources.push_back(&step.source);
      may_fault_ |= step.may_fault;
    }
    kernels_ = context.kernels(sources);
    place_buffers();
  }

  ~CudaProgram() override { forget_replay(); }

  Tensors run(std::span<const Tensor> inputs, std::span<double> seconds) const override {
    Tensors results, aligned;
    Addresses sources;
    for (const Tensor& input : inputs)
      sources.push_back(
          (misalignment(input.data()) ? aligned.emplace_back(input.clone()) : input).data());
    submit(sources, allocate_results(results), seconds);
    return results;
  }

  Addresses allocate_results(Tensors& results) const {
    Addresses targets;
    for (const auto& [layout, buffer] : schedule_.outputs)
      targets.push_back(results.emplace_back(context_.allocate(layout.bytes()), layout).data());
    return targets;
  }

  void submit(const Addresses& inputs, const Addresses& outputs,
              std::span<double> seconds = {}) const {
    poll_interrupt();
    const Context::Active active(context_);
    const std::lock_guard lock(context_.launching);
    // A plan that has run twice will most likely run again.
    const bool replays = is_worth_replaying_ && ++runs_ > 2 && seconds.empty();
    std::byte* const arena = context_.arena(replays ? replay_bytes_ : arena_bytes_);
    const auto own = [&](int buffer) {
      const BufferInfo& info = schedule_.buffers[buffer];
      return info.kind == Kind::input ? inputs[info.index] : outputs[info.index];
    };
    Addresses bases = constants_;
    for (int buffer : used_) {
      const Kind kind = schedule_.buffers[buffer].kind;
      if (kind != Kind::constant)
        bases[buffer] = kind == Kind::temporary || replays ? arena + places_[buffer] : own(buffer);
    }
    if (replays) {
      // A CUDA graph holds its addresses, so the inputs and outputs pass through the arena.
      if (arena != replay_arena_) capture(bases, arena);
      for (int buffer : used_) {
        if (schedule_.buffers[buffer].kind == Kind::input)
          context_.copy(bases[buffer], own(buffer), schedule_.buffers[buffer].bytes);
      }
      driver().cuGraphLaunch(replay_, kStream);
      for (const auto& [layout, buffer] : schedule_.outputs)
        context_.copy(own(buffer), bases[buffer], layout.bytes());
    } else {
      seconds.empty() ? launch(bases, kStream, [] {}) : time(bases, seconds);
    }
    if (may_fault_) context_.may_fault = true;
  }

  std::vector<StepReport> steps() const override {
    std::vector<StepReport> reports;
    for (const Step& step : schedule_.steps)
      reports.push_back({step.name, context_.device(), types_of(step.inputs),
                         types_of(step.outputs), step.flops});
    return reports;
  }

  int64_t arena_bytes() const override { return arena_bytes_; }

 private:
  void place_buffers() {
    const auto& [buffers, steps, outputs] = schedule_;
    std::vector<int> slots(buffers.size(), -1);
    std::vector<Lifetime> lifetimes;
    for (int i = 0; i < std::ssize(steps); ++i) {
      for (const auto* operands : {&steps[i].inputs, &steps[i].outputs}) {
        for (const auto& [layout, buffer] : *operands) {
          if (slots[buffer] < 0) {
            slots[buffer] = static_cast<int>(lifetimes.size());
            used_.push_back(buffer);
            const bool is_temporary = buffers[buffer].kind == Kind::temporary;
            lifetimes.push_back(
                {is_temporary ? round_up(buffers[buffer].bytes, kSlotBytes) : 0, i, i});
          }
          lifetimes[slots[buffer]].last_step = i;
        }
      }
    }
    const Arena arena = plan_arena(lifetimes);
    replay_bytes_ = arena_bytes_ = round_up(arena.bytes, kSlotBytes);
    constants_.resize(buffers.size());
    for (int buffer : used_) {
      const BufferInfo& info = buffers[buffer];
      if (info.kind == Kind::temporary) {
        places_[buffer] = arena.offsets[slots[buffer]];
      } else if (info.kind != Kind::constant) {
        places_[buffer] =
            std::exchange(replay_bytes_, replay_bytes_ + round_up(info.bytes, kSlotBytes));
      } else if (info.storage->device == Device()) {
        constants_[buffer] = uploads_.emplace_back(context_.allocate(info.bytes))->data;
        context_.copy(constants_[buffer], info.storage->data, info.bytes);
      } else {
        constants_[buffer] = info.storage->data;
      }
    }
    is_worth_replaying_ = steps.size() >= kFewestReplayedSteps &&
                          replay_bytes_ - arena_bytes_ <= std::ssize(steps) * kBytesPerLaunch;
  }

  void launch(const Addresses& bases, Handle stream, FunctionRef<void()> after_step) const {
    std::vector<void*> words;
    const Handle* kernel = kernels_.data();
    for (const Step& step : schedule_.steps) {
      words.clear();
      for (const auto* operands : {&step.inputs, &step.outputs}) {
        for (const auto& [layout, buffer] : *operands)
          words.push_back(bases[buffer] + layout.offset * size_of(layout.dtype));
      }
      if (step.call) {
        step.call(context_, stream, words);
      } else {
        words.push_back(context_.fault());
        for (int64_t number : step.numbers) words.push_back(reinterpret_cast<void*>(number));
        void* arguments = words.data();
        driver().cuLaunchKernel(*kernel++, step.blocks, 1, 1, step.threads, 1, 1, 0, stream,
                                &arguments, nullptr);
      }
      after_step();
    }
  }

  void time(const Addresses& bases, std::span<double> seconds) const {
    const Driver& cu = driver();
    std::deque<Owned> events;
    const auto mark = [&] {
      cu.cuEventCreate(events.emplace_back(cu.cuEventDestroy_v2).out(), 0);
      cu.cuEventRecord(events.back(), kStream);
    };
    mark();
    launch(bases, kStream, mark);
    context_.synchronize();
    for (size_t i = 0; i < seconds.size(); ++i) {
      float milliseconds;
      cu.cuEventElapsedTime_v2(&milliseconds, events[i], events[i + 1]);
      seconds[i] = milliseconds / 1e3;
    }
  }

  void capture(const Addresses& bases, std::byte* arena) const {
    const Driver& cu = driver();
    forget_replay();
    const Handle stream = context_.capture_stream();
    Owned captured(cu.cuGraphDestroy);
    cu.cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
    try {
      launch(bases, stream, [] {});
    } catch (...) {
      cu.cuStreamEndCapture.unchecked(stream, captured.out());
      throw;
    }
    cu.cuStreamEndCapture(stream, captured.out());
    cu.cuGraphInstantiateWithFlags(&replay_, captured, 0);
    replay_arena_ = arena;
  }

  void forget_replay() const {
    if (replay_) driver().cuGraphExecDestroy.unchecked(std::exchange(replay_, nullptr));
    replay_arena_ = nullptr;
  }

  Context& context_;
  GraphPtr graph_;
  Schedule schedule_;
  std::vector<Handle> kernels_;  // Of the steps that are generated, in order.
  std::vector<int> used_;        // The buffers that steps touch.
  std::vector<int64_t> places_;  // In the arena. Those of inputs and outputs serve only a replay.
  Addresses constants_;
  std::vector<std::shared_ptr<Storage>> uploads_;
  int64_t arena_bytes_ = 0, replay_bytes_ = 0;
  bool may_fault_ = false, is_worth_replaying_ = false;

  // Guarded by the context's lock.
  mutable int64_t runs_ = 0;
  mutable Handle replay_ = nullptr;
  mutable std::byte* replay_arena_ = nullptr;
};

}  // namespace

std::unique_ptr<Program> make_program(Context& context, Schedule schedule, GraphPtr graph) {
  return std::make_unique<CudaProgram>(context, std::move(schedule), std::move(graph));
}

Tensors run_once(Context& context, Schedule schedule, const Tensors& inputs) {
  const CudaProgram program(context, std::move(schedule), nullptr);
  Addresses sources;
  for (const Tensor& input : inputs) {
    // As the schedule has it: a whole number of elements before the storage.
    const int size = size_of(input.dtype());
    sources.push_back(input.storage()->data - misalignment(input.storage()->data) / size * size);
  }
  Tensors results;
  program.submit(sources, program.allocate_results(results));
  return results;
}

}  // namespace alnico::cuda
