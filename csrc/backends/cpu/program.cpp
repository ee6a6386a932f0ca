#include "backends/cpu/program.h"

#include <atomic>
#include <chrono>
#include <ranges>

#include "backends/cpu/schedule.h"
#include "core/interrupt.h"
#include "ir/origin.h"
#include "passes/arena.h"

namespace alnico::cpu {
namespace {

using Kind = BufferInfo::Kind;

// A larger arena returns to the memory pool between runs, where all programs share it.
constexpr int64_t kKeptArenaBytes = 16 << 10;

class CpuProgram final : public Program {
 public:
  CpuProgram(GraphPtr graph, const CompileOptions& options)
      : graph_(std::move(graph)),
        schedule_(make_schedule(*graph_, options)),
        arena_(plan_arena(schedule_, kAlignment)) {}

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

  std::vector<StepReport> steps() const override { return schedule_.report(Device()); }
  int64_t arena_bytes() const override { return arena_.bytes; }

 private:
  // What one run needs for itself. The program keeps a spare, so a warm run only sets addresses.
  struct Frame {
    std::vector<View> views;  // The operands of each step, and then those of each undo, last first.
    size_t first_undo_view;
    Buffer arena;
  };

  struct KeepFrame {
    std::atomic<Frame*>& spare;
    void operator()(Frame* frame) const { delete spare.exchange(frame); }
  };

  Frame* new_frame() const {
    auto frame = std::make_unique<Frame>();
    const auto add_view = [&](const Operand& x) { frame->views.emplace_back(x.layout, nullptr); };
    for (const Step& step : schedule_.steps) step.for_each_operand(add_view);
    frame->first_undo_view = frame->views.size();
    for (const Step& step : schedule_.steps | std::views::reverse) {
      if (step.undo) step.undo->for_each_operand(add_view);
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
    const auto address_of = [&](int id) {
      const BufferInfo& buffer = schedule_.buffers[id];
      switch (buffer.kind) {
        case Kind::constant: return buffer.storage->data;
        case Kind::input: return inputs[buffer.index]->data();
        case Kind::output: return outputs[buffer.index]->data();
        default: return arena + arena_.offsets[id];
      }
    };
    View* next_view = frame->views.data();
    const auto resolve = [&](const Operands& operands) {
      for (const Operand& operand : operands) (next_view++)->base = address_of(operand.buffer);
      return Views(next_view - operands.size(), next_view);
    };

    using Clock = std::chrono::steady_clock;
    const std::vector<Step>& steps = schedule_.steps;
    size_t done = 0;
    try {
      for (; done < steps.size(); ++done) {
        const auto start = seconds.empty() ? Clock::time_point() : Clock::now();
        if (done < schedule_.commit_step) poll_interrupt();
        const Views in = resolve(steps[done].inputs), out = resolve(steps[done].outputs);
        run_step(steps[done], in, out);
        if (!seconds.empty())
          seconds[done] = std::chrono::duration<double>(Clock::now() - start).count();
      }
    } catch (...) {
      next_view = frame->views.data() + frame->first_undo_view;
      for (size_t i = steps.size(); i-- > 0;) {
        if (!steps[i].undo) continue;
        const Step& undo = *steps[i].undo;
        const Views in = resolve(undo.inputs), out = resolve(undo.outputs);
        if (i < done) run_step(undo, in, out);
      }
      throw;
    }
  }

  static void run_step(const Step& step, Views inputs, Views outputs) try {
    step.work_as<StepFunction>().run(inputs, outputs);
  } catch (Error& error) {
    error.add_context(step.name);
    if (step.origin) add_place(error, *step.origin);
    throw;
  }

  GraphPtr graph_;
  Schedule schedule_;
  Arena arena_;
  mutable std::atomic<Frame*> spare_ = nullptr;
};

}  // namespace

std::unique_ptr<Program> compile_program(GraphPtr graph, const CompileOptions& options) {
  return std::make_unique<CpuProgram>(std::move(graph), options);
}

}  // namespace alnico::cpu
