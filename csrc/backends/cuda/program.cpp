#include "backends/cuda/program.h"

#include <map>

#include "backends/cuda/replay.h"
#include "backends/cuda/stopwatch.h"
#include "backends/cuda/tuning.h"
#include "core/interrupt.h"
#include "passes/arena.h"

namespace alnico::cuda {
namespace {

using Kind = BufferInfo::Kind;

constexpr size_t kFewestReplayedSteps = 4;
// A plan that has run this often will probably run on, and repay the second or so of tuning.
constexpr int64_t kTuningRun = 8;

class CudaProgram final : public Program {
 public:
  CudaProgram(Context& context, Schedule schedule, GraphPtr graph, bool transactional)
      : context_(context),
        graph_(std::move(graph)),
        schedule_(std::move(schedule)),
        arena_(plan_arena(schedule_, kArenaAlignment)) {
    const Context::Active active(context_);
    load_kernels();
    place_buffers();
    guards_inputs_ =
        transactional && std::ranges::any_of(externals_, &Replay::External::is_overwritten);
    if (graph_ || !uploads_.empty())
      context.wait_if_pending({});  // Other threads will read its constants.
  }

  Tensors run(std::span<const Tensor> inputs, std::span<double> seconds) const override {
    Tensors aligned;
    Addresses sources;
    for (const Tensor& input : inputs) {
      const bool is_aligned = address(input.data()) % kBufferAlignment == 0;
      sources.push_back(aligned.emplace_back(is_aligned ? input : input.clone()).data());
    }
    return run_at(sources, aligned, seconds);
  }

  // `sources` are the addresses of the input buffers.
  Tensors run_at(const Addresses& sources, std::span<const Tensor> inputs,
                 std::span<double> seconds = {}) const {
    poll_interrupt();
    const Context::Active active(context_);
    // An error behind an input fails this run too, so it must come out before anything is replaced.
    if (guards_inputs_ && !context_.errors_of(inputs).empty()) context_.finish(inputs);
    Tensors results;
    for (const auto& [layout, id] : schedule_.outputs) {
      const BufferInfo& buffer = schedule_.buffers[id];
      results.push_back(buffer.kind == Kind::input
                            ? inputs[buffer.index]
                            : Tensor(context_.allocator().allocate(layout.bytes()), layout));
    }
    Addresses addresses;
    for (const Replay::External& external : externals_) {
      const int index = schedule_.buffers[external.buffer].index;
      addresses.push_back(external.is_input ? sources[index] : results[index].data());
    }

    const auto status = publish_fault_ ? std::make_shared<CallStatus>() : nullptr;
    std::optional<Stopwatch> stopwatch;
    if (!seconds.empty()) stopwatch.emplace();
    submit(addresses, status, stopwatch ? &*stopwatch : nullptr);
    context_.propagate_errors(inputs, results, status);
    if (stopwatch) {
      context_.finish(results);
      stopwatch->read(seconds);
    }
    return results;
  }

  std::vector<StepReport> steps() const override {
    std::vector<StepReport> reports = schedule_.report(context_.device());
    const std::lock_guard lock(context_.launching);
    for (size_t i = 0; i < reports.size(); ++i) {
      if (kernels_[i].rival) reports[i].note = "tuned";
    }
    return reports;
  }
  int64_t arena_bytes() const override { return arena_.bytes; }

 private:
  // A step's loaded kernels, and what has beaten its own. Any may be null.
  struct Kernels {
    Handle own = nullptr, undo = nullptr;
    mutable LaunchFunction rival;  // The context's lock guards it.
  };

  void load_kernels() {
    Modules& modules = context_.modules();
    modules.load(kernel_sources(schedule_));
    for (const Step& step : schedule_.steps) {
      Kernels& kernels = kernels_.emplace_back();
      const KernelLaunch* launch = kernel_of(step);
      if (launch) kernels.own = modules.kernel(launch->source);
      if (launch && launch->may_fault) publish_fault_ = modules.kernel(kPublishFaultKernel);
      if (step.undo) kernels.undo = modules.kernel(kernel_of(*step.undo)->source);
    }
  }

  void place_buffers() {
    const std::vector<LiveRange> live = live_ranges(schedule_);
    std::vector<bool> is_result(live.size());
    for (const Operand& output : schedule_.outputs) is_result[output.buffer] = true;
    constants_.resize(live.size());
    for (int buffer = 0; buffer < std::ssize(live); ++buffer) {
      if (live[buffer].first_step == LiveRange::kNever) continue;
      const BufferInfo& info = schedule_.buffers[buffer];
      if (info.kind == Kind::temporary) {
        temporaries_.push_back(buffer);
      } else if (info.kind != Kind::constant) {
        const bool is_input = info.kind == Kind::input;
        externals_.push_back({buffer, info.bytes, is_input, is_input && is_result[buffer]});
      } else if (info.storage->device == Device()) {
        constants_[buffer] = uploads_.emplace_back(context_.allocator().allocate(info.bytes))->data;
        context_.staging().upload(context_.streams().current(), constants_[buffer],
                                  info.storage->data, info.bytes);
      } else {
        constants_[buffer] = info.storage->data;
      }
    }
  }

  // If kernels can fault and inputs are overwritten, a run has two phases. The host waits between
  // them, at the commit, and takes the first back if it has faulted.
  void submit(const Addresses& addresses, const std::shared_ptr<CallStatus>& status,
              Stopwatch* stopwatch) const {
    const size_t count = schedule_.steps.size();
    const bool checks = status && guards_inputs_;
    const size_t bounds[] = {0, checks ? schedule_.commit_step : count, count};
    const int phases = bounds[1] < count ? 2 : 1;

    Stream& stream = context_.streams().current();
    const std::lock_guard owns_arena(stream.running);
    std::unique_lock launching(context_.launching);
    context_.streams().ready();
    const bool tunes =
        ++runs_ == kTuningRun && std::ranges::any_of(schedule_.steps, is_worth_tuning);
    Replay* const replay = stopwatch || tunes ? nullptr : replay_for(stream, addresses);
    const Addresses bases = place(stream, addresses, replay);

    size_t done = 0;
    const auto enqueue = [&](int phase, Handle target) {
      for (done = bounds[phase]; done < bounds[phase + 1]; ++done) {
        const Step& step = schedule_.steps[done];
        const Kernels& kernels = kernels_[done];
        if (tunes && is_worth_tuning(step)) tune(step, kernels, stream, bases);
        if (stopwatch) stopwatch->mark(target);
        kernels.rival ? kernels.rival(stream, target, operands_of(step, bases))
                      : launch(step, kernels.own, stream, target, bases);
        if (stopwatch) stopwatch->mark(target);
      }
    };
    const auto run_phase = [&](int phase) {
      replay ? replay->launch(stream, phase) : enqueue(phase, stream.handle());
    };
    if (replay) {
      replay->capture(stream, phases, enqueue);
      replay->copy_staged(stream, bases, true);
      done = 0;
    }

    try {
      run_phase(0);
    } catch (...) {
      undo(done, stream, bases);
      if (status) publish_fault(stream, *status);  // The next run must not find this one's fault.
      throw;
    }
    if (status) publish_fault(stream, *status);
    if (checks) {
      launching.unlock();
      stream.wait();
      launching.lock();
      if (status->kind() != kNoFault) {
        undo(bounds[1], stream, bases);
        stream.wait();  // Other streams may read the inputs next.
        PendingErrors(status).raise();
      }
    }
    if (phases == 2) run_phase(1);
    if (replay) replay->copy_staged(stream, bases, false);
  }

  // Null if this run launches its steps one by one.
  Replay* replay_for(const Stream& stream, const Addresses& addresses) const {
    const size_t steps = schedule_.steps.size();
    if (!graph_ || steps < kFewestReplayedSteps) return nullptr;
    Replay& replay = replays_.try_emplace(&stream, externals_, steps).first->second;
    return replay.should_replay(addresses) ? &replay : nullptr;
  }

  // The address of each buffer in one run.
  Addresses place(Stream& stream, const Addresses& addresses, const Replay* replay) const {
    std::byte* const arena = stream.arena(arena_.bytes + (replay ? replay->staged_bytes() : 0));
    Addresses bases = constants_;
    for (int buffer : temporaries_) bases[buffer] = arena + arena_.offsets[buffer];
    for (size_t i = 0; i < externals_.size(); ++i) bases[externals_[i].buffer] = addresses[i];
    if (replay) replay->stage(bases, arena + arena_.bytes);
    return bases;
  }

  static SmallVector<void*, 32> operands_of(const Step& step, const Addresses& bases) {
    SmallVector<void*, 32> addresses;
    step.for_each_operand([&](const Operand& x) {
      addresses.push_back(bases[x.buffer] + x.layout.offset * size_of(x.layout.dtype));
    });
    return addresses;
  }

  void tune(const Step& step, const Kernels& kernels, Stream& stream,
            const Addresses& bases) const {
    kernels.rival = quickest_rival(step, stream, operands_of(step, bases), [&](Handle on) {
      launch(step, kernels.own, stream, on, bases);
    });
    if (!kernels.rival) return;
    for (auto& [owner, replay] : replays_) replay.forget_capture();
  }

  void launch(const Step& step, Handle kernel, Stream& owner, Handle stream,
              const Addresses& bases) const {
    auto words = operands_of(step, bases);
    if (!kernel) return step.work_as<LibraryCall>().call(owner, stream, words);
    const auto& launch = step.work_as<KernelLaunch>();
    words.push_back(owner.fault());
    for (int64_t number : launch.numbers) words.push_back(reinterpret_cast<void*>(number));
    words.push_back(nullptr);
    void* arguments = words.begin();
    const LaunchAttribute overlap = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
    const LaunchConfig config = {.grid = {static_cast<unsigned>(launch.blocks), 1, 1},
                                 .block = {static_cast<unsigned>(launch.threads), 1, 1},
                                 .shared_bytes = 0,
                                 .stream = stream,
                                 .attributes = &overlap,
                                 .attribute_count = context_.modules().overlaps_launches()};
    for (int64_t round = 0; round < launch.rounds; ++round) {
      words.back() = reinterpret_cast<void*>(round);
      driver().cuLaunchKernelEx(&config, kernel, &arguments, nullptr);
    }
  }

  // Takes back what the first `count` steps wrote over inputs.
  void undo(size_t count, Stream& stream, const Addresses& bases) const {
    for (size_t i = count; i-- > 0;) {
      if (kernels_[i].undo)
        launch(*schedule_.steps[i].undo, kernels_[i].undo, stream, stream.handle(), bases);
    }
  }

  void publish_fault(Stream& stream, const CallStatus& status) const {
    Fault *met = stream.fault(), *published = status.fault();
    void* arguments[] = {&met, &published};
    driver().cuLaunchKernel(publish_fault_, 1, 1, 1, 1, 1, 1, 0, stream.handle(), arguments,
                            nullptr);
  }

  Context& context_;
  GraphPtr graph_;
  Schedule schedule_;
  Arena arena_;
  std::vector<Kernels> kernels_;
  Handle publish_fault_ = nullptr;  // Null if no kernel can fault.
  bool guards_inputs_;

  // The buffers that steps touch.
  std::vector<int> temporaries_;
  std::vector<Replay::External> externals_;
  Addresses constants_;  // For every buffer.
  std::vector<std::shared_ptr<Storage>> uploads_;

  // The context's lock guards these.
  mutable std::map<const Stream*, Replay> replays_;
  mutable int64_t runs_ = 0;
};

}  // namespace

std::unique_ptr<Program> make_program(Context& context, GraphPtr graph,
                                      const CompileOptions& options) {
  Schedule schedule = Lowering(options.precision).lower_graph(*graph, options);
  return std::make_unique<CudaProgram>(context, std::move(schedule), std::move(graph),
                                       options.transactional);
}

EagerPlan make_eager_plan(Context& context, Schedule schedule) {
  const auto program = std::make_shared<CudaProgram>(context, std::move(schedule), nullptr, false);
  return [program](const Tensors& inputs) {
    Addresses sources;
    for (const Tensor& input : inputs)
      sources.push_back(input.storage()->data - slack_bytes(input));
    return program->run_at(sources, inputs);
  };
}

}  // namespace alnico::cuda
