#include "backends/cuda/program.h"

#include <deque>
#include <map>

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
    if (may_fault_) sources.push_back(&kReportKernel);
    kernels_ = context.kernels(sources);
    place_buffers();
    if (graph_ || !uploads_.empty()) context.settle({});  // Other threads will read its constants.
  }

  Tensors run(std::span<const Tensor> inputs, std::span<double> seconds) const override {
    Tensors aligned;
    Addresses sources;
    for (const Tensor& input : inputs) {
      const bool is_aligned = address(input.data()) % kBufferAlignment == 0;
      sources.push_back((is_aligned ? input : aligned.emplace_back(input.clone())).data());
    }
    return run_at(sources, inputs, seconds);
  }

  // `sources` are the addresses of the input buffers.
  Tensors run_at(const Addresses& sources, std::span<const Tensor> inputs,
                 std::span<double> seconds = {}) const {
    poll_interrupt();
    const Context::Active active(context_);
    Tensors results;
    Addresses targets;
    for (const auto& [layout, buffer] : schedule_.outputs)
      targets.push_back(results.emplace_back(context_.allocate(layout.bytes()), layout).data());
    const auto verdict = may_fault_ ? std::make_shared<Verdict>() : nullptr;
    {
      const std::lock_guard lock(context_.launching);
      Stream& stream = context_.ready_stream();
      try {
        submit(stream, sources, targets, seconds);
      } catch (...) {
        if (verdict) report(stream, *verdict);  // The next run must not find this one's fault.
        throw;
      }
      if (verdict) report(stream, *verdict);
    }
    context_.hand_on(inputs, results, verdict);
    if (!seconds.empty()) context_.finish(results);
    return results;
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
  // A CUDA graph holds addresses, which differ from stream to stream.
  struct Replay {
    int64_t runs = 0, moves = -1;
    std::optional<Owned> graph;
  };

  void submit(Stream& stream, const Addresses& inputs, const Addresses& outputs,
              std::span<double> seconds) const {
    // A plan that has run twice will most likely run again.
    const bool replays = is_worth_replaying_ && ++replays_[&stream].runs > 2 && seconds.empty();
    std::byte* const arena = stream.arena(replays ? replay_bytes_ : arena_bytes_);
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
    if (!seconds.empty()) return time(stream, bases, seconds);
    if (!replays) return launch(stream, stream.handle(), bases, [] {});

    // Capturing may itself move the workspace.
    Replay& replay = replays_[&stream];
    while (replay.moves != stream.moves()) capture(stream, bases, replay);
    for (int buffer : used_) {
      if (schedule_.buffers[buffer].kind == Kind::input)
        stream.copy(bases[buffer], own(buffer), schedule_.buffers[buffer].bytes);
    }
    driver().cuGraphLaunch(*replay.graph, stream.handle());
    for (const auto& [layout, buffer] : schedule_.outputs)
      stream.copy(own(buffer), bases[buffer], layout.bytes());
  }

  void report(Stream& stream, const Verdict& verdict) const {
    Fault *met = stream.fault(), *reported = verdict.fault();
    void* arguments[] = {&met, &reported};
    driver().cuLaunchKernel(kernels_.back(), 1, 1, 1, 1, 1, 1, 0, stream.handle(), arguments,
                            nullptr);
  }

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
        const Context::Active active(context_);
        context_.staging().upload(context_.stream(), constants_[buffer], info.storage->data,
                                  info.bytes);
      } else {
        constants_[buffer] = info.storage->data;
      }
    }
    is_worth_replaying_ = graph_ && steps.size() >= kFewestReplayedSteps &&
                          replay_bytes_ - arena_bytes_ <= std::ssize(steps) * kBytesPerLaunch;
  }

  void launch(Stream& owner, Handle stream, const Addresses& bases,
              FunctionRef<void()> after_step) const {
    std::vector<void*> words;
    const Handle* kernel = kernels_.data();
    for (const Step& step : schedule_.steps) {
      words.clear();
      for (const auto* operands : {&step.inputs, &step.outputs}) {
        for (const auto& [layout, buffer] : *operands)
          words.push_back(bases[buffer] + layout.offset * size_of(layout.dtype));
      }
      if (step.call) {
        step.call(owner, stream, words);
      } else {
        words.push_back(owner.fault());
        for (int64_t number : step.numbers) words.push_back(reinterpret_cast<void*>(number));
        void* arguments = words.data();
        for (int64_t round = 0; round < step.rounds; ++round) {
          words.back() = reinterpret_cast<void*>(round);
          driver().cuLaunchKernel(*kernel, step.blocks, 1, 1, step.threads, 1, 1, 0, stream,
                                  &arguments, nullptr);
        }
        ++kernel;
      }
      after_step();
    }
  }

  void time(Stream& stream, const Addresses& bases, std::span<double> seconds) const {
    const Driver& cu = driver();
    std::deque<Owned> events;
    const auto mark = [&] {
      cu.cuEventCreate(events.emplace_back(cu.cuEventDestroy_v2).out(), 0);
      cu.cuEventRecord(events.back(), stream.handle());
    };
    mark();
    launch(stream, stream.handle(), bases, mark);
    stream.wait();
    for (size_t i = 0; i < seconds.size(); ++i) {
      float milliseconds;
      cu.cuEventElapsedTime_v2(&milliseconds, events[i], events[i + 1]);
      seconds[i] = milliseconds / 1e3;
    }
  }

  void capture(Stream& owner, const Addresses& bases, Replay& replay) const {
    const Driver& cu = driver();
    const int64_t moves = owner.moves();
    const Handle stream = context_.capture_stream();
    Owned captured(cu.cuGraphDestroy);
    cu.cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
    try {
      launch(owner, stream, bases, [] {});
    } catch (...) {
      cu.cuStreamEndCapture.unchecked(stream, captured.out());
      throw;
    }
    cu.cuStreamEndCapture(stream, captured.out());
    cu.cuGraphInstantiateWithFlags(replay.graph.emplace(cu.cuGraphExecDestroy).out(), captured, 0);
    replay.moves = moves;
  }

  Context& context_;
  GraphPtr graph_;
  Schedule schedule_;
  std::vector<Handle> kernels_;  // Of the steps that are generated, and then any that reports.
  std::vector<int> used_;        // The buffers that steps touch.
  std::vector<int64_t> places_;  // In the arena. Those of inputs and outputs serve only a replay.
  Addresses constants_;
  std::vector<std::shared_ptr<Storage>> uploads_;
  int64_t arena_bytes_ = 0, replay_bytes_ = 0;
  bool may_fault_ = false, is_worth_replaying_ = false;

  mutable std::map<const Stream*, Replay> replays_;  // Guarded by the context's lock.
};

}  // namespace

std::unique_ptr<Program> make_program(Context& context, Schedule schedule, GraphPtr graph) {
  return std::make_unique<CudaProgram>(context, std::move(schedule), std::move(graph));
}

EagerPlan make_eager_plan(Context& context, Schedule schedule) {
  const auto program = std::make_shared<CudaProgram>(context, std::move(schedule), nullptr);
  return [program](const Tensors& inputs) {
    Addresses sources;
    for (const Tensor& input : inputs)
      sources.push_back(input.storage()->data - slack_bytes(input));
    return program->run_at(sources, inputs);
  };
}

}  // namespace alnico::cuda
