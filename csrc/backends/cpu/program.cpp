#include "backends/cpu/program.h"

#include <atomic>
#include <chrono>
#include <ranges>

#include "backends/cpu/schedule.h"
#include "core/interrupt.h"
#include "passes/arena.h"

namespace alnico::cpu {
namespace {

using Kind = BufferInfo::Kind;

constexpr int64_t kKeptArenaBytes = 16 << 10;

// Puts back, latest first, what a run that failed has written over its inputs.
struct Undo {
  std::vector<std::function<void()>> actions;

  ~Undo() {
    for (const auto& action : actions | std::views::reverse) action();
  }
};

class CpuProgram final : public Program {
 public:
  CpuProgram(GraphPtr graph, bool fuse)
      : graph_(std::move(graph)), schedule_(make_schedule(*graph_, fuse)) {
    place_temporaries();
  }

  ~CpuProgram() override { delete spare_.load(); }

  Tensors run(std::span<const Tensor> inputs, std::span<double> seconds) const override {
    Tensors results;
    for (const auto& [layout, id] : schedule_.outputs) {
      const BufferInfo& buffer = schedule_.buffers[id];
      results.push_back(buffer.kind == Kind::input ? inputs[buffer.index] : Tensor::empty(layout));
    }
    execute(references(inputs), references(results), seconds);
    return results;
  }

  void run_into(const TensorRefs& inputs, const TensorRefs& outputs) const override {
    execute(inputs, outputs, {});
  }

  std::vector<StepReport> steps() const override {
    std::vector<StepReport> reports;
    for (const Step& step : schedule_.steps) {
      reports.push_back(
          {step.name, Device(), types_of(step.inputs), types_of(step.outputs), step.flops});
    }
    return reports;
  }

  int64_t arena_bytes() const override { return arena_.bytes; }

 private:
  // What one run needs for itself. The program keeps a spare, so a warm run only sets addresses.
  struct Frame {
    std::vector<View> views;  // The inputs and then the outputs of each step.
    Buffer arena;  // Only a small one. Others return to the pool, which all programs share.
  };

  struct KeepFrame {
    std::atomic<Frame*>& spare;
    void operator()(Frame* frame) const { delete spare.exchange(frame); }
  };

  Frame* new_frame() const {
    auto frame = std::make_unique<Frame>();
    for (const Step& step : schedule_.steps) {
      for (const auto* operands : {&step.inputs, &step.outputs}) {
        for (const Operand& operand : *operands) frame->views.emplace_back(operand.layout, nullptr);
      }
    }
    if (arena_.bytes <= kKeptArenaBytes) frame->arena = Buffer(arena_.bytes);
    return frame.release();
  }

  void execute(const TensorRefs& inputs, const TensorRefs& outputs,
               std::span<double> seconds) const {
    std::unique_ptr<Frame, KeepFrame> frame(spare_.exchange(nullptr), {spare_});
    if (!frame) frame.reset(new_frame());
    std::optional<Buffer> borrowed;
    std::byte* arena =
        (arena_.bytes > kKeptArenaBytes ? borrowed.emplace(arena_.bytes) : frame->arena).data();
    View* next = frame->views.data();
    const auto resolve = [&](const std::vector<Operand>& operands) {
      for (const auto& [layout, id] : operands) {
        const BufferInfo& buffer = schedule_.buffers[id];
        (next++)->base = buffer.kind == Kind::constant ? buffer.storage->data
                         : buffer.kind == Kind::input  ? inputs[buffer.index]->data()
                         : buffer.kind == Kind::output ? outputs[buffer.index]->data()
                         : buffer.bytes > 0            ? arena + arena_.offsets[slots_[id]]
                                                       : arena;
      }
      return Views(next - operands.size(), next);
    };

    using Clock = std::chrono::steady_clock;

    Undo undo;
    for (size_t i = 0; i < schedule_.steps.size(); ++i) {
      const Step& step = schedule_.steps[i];
      const auto start = seconds.empty() ? Clock::time_point() : Clock::now();
      if (i < schedule_.committing) poll_interrupt();
      const Views in = resolve(step.inputs), out = resolve(step.outputs);
      try {
        if (step.checkpoint && schedule_.buffers[step.outputs[0].buffer].kind == Kind::input)
          undo.actions.push_back(step.checkpoint(in));
        step.run(in, out);
      } catch (Error& error) {
        error.add_context(step.name);
        throw;
      }
      if (!seconds.empty())
        seconds[i] = std::chrono::duration<double>(Clock::now() - start).count();
    }
    undo.actions.clear();
  }

  // Gives each temporary buffer a slot of the arena, from its first writer to its last reader.
  void place_temporaries() {
    const auto& [buffers, steps, outputs, committing] = schedule_;
    const int count = static_cast<int>(steps.size());
    std::vector<int> last_use(buffers.size());
    for (int i = 0; i < count; ++i) {
      for (const Operand& operand : steps[i].inputs) last_use[operand.buffer] = i;
    }
    const auto can_overwrite = [&](int i) {
      const Step& step = steps[i];
      if (step.overwrites < 0) return false;
      const auto& [layout, id] = step.inputs[step.overwrites];
      return buffers[id].kind == Kind::temporary && last_use[id] == i && layout.offset == 0 &&
             std::ranges::count(step.inputs, id, &Operand::buffer) == 1;
    };

    std::vector<Lifetime> lifetimes;
    slots_.resize(buffers.size(), -1);
    for (int i = 0; i < count; ++i) {
      for (const auto& [layout, id] : steps[i].outputs) {
        if (buffers[id].kind != Kind::temporary || slots_[id] >= 0) continue;
        if (can_overwrite(i)) {
          slots_[id] = slots_[steps[i].inputs[steps[i].overwrites].buffer];
        } else {
          slots_[id] = static_cast<int>(lifetimes.size());
          lifetimes.push_back({buffers[id].bytes, i, i});
        }
        lifetimes[slots_[id]].last_step = std::max(last_use[id], i);
      }
    }
    arena_ = plan_arena(lifetimes);
  }

  GraphPtr graph_;
  Schedule schedule_;
  std::vector<int> slots_;
  Arena arena_;
  mutable std::atomic<Frame*> spare_ = nullptr;
};

}  // namespace

std::unique_ptr<Program> compile_program(GraphPtr graph, bool fuse) {
  return std::make_unique<CpuProgram>(std::move(graph), fuse);
}

}  // namespace alnico::cpu
