#include "runtime/procedure.h"

#include <chrono>
#include <set>

#include "core/device_memory.h"
#include "ir/builtin.h"
#include "ops/host_call.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "runtime/devices.h"
#include "runtime/plan_cache.h"

namespace alnico {
namespace {

// Runs a node eagerly, on the CPU if the device lacks it, and binds any sizes that it finds.
class EagerRunner final : public NodeRunner {
 public:
  EagerRunner(Stage stage, Device home) : NodeRunner(std::move(stage), home), home_(home) {
    if (ops::stays_on(home, *node().op, node().attrs)) return;
    note_ = why_foreign(*stage_.graph, node(), backend_for(home));
    if (!note_.empty()) device_ = Device();
  }

 private:
  Tensors evaluate(std::span<const Tensor> operands, Bindings& sizes) const override {
    Values inputs;
    for (const Tensor& operand : operands) inputs.push_back(to_device(operand, device_));
    Tensors results;
    for (const Value& value : replay(*stage_.graph, inputs, eager_builder(), sizes)) {
      const Dims& shape = stage_.results[results.size()].shape;
      for (int axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis].is_symbol() && node().op->dynamic)
          sizes.bind(shape[axis], value.size(axis));
      }
      results.push_back(to_device(value.tensor(), home_).contiguous());
    }
    return results;
  }

  Device home_;
};

// The graph with its constants on a device. Kernels take single numbers as arguments, so those
// stay.
GraphPtr with_constants_on(Device device, GraphPtr graph) {
  const auto place = [&](const Tensor& tensor) {
    return tensor.layout().without_repeats().size() > 1 ? device : Device();
  };
  const auto moves = [&](const Node& node) {
    const Tensor* tensor = graph->constant(node.result());
    return tensor && tensor->device() != place(*tensor);
  };
  if (std::ranges::none_of(graph->nodes(), moves)) return graph;
  return rewrite(*graph, [&](Rewriter&, const Node& node) -> Values {
    if (!moves(node)) return {};
    const Tensor& tensor = *graph->constant(node.result());
    const Tensor moved = to_device(tensor, place(tensor));
    moved.storage()->access = Access::frozen;
    return {as_node(moved)};
  });
}

class StagedProgram final : public Program {
 public:
  StagedProgram(const Graph& graph, const CompileOptions& options) : procedure_(graph, options) {
    procedure_.explain({}, report_);
  }

  Tensors run(std::span<const Tensor> inputs, std::span<double> seconds) const override {
    Bindings sizes;
    Report timed;
    Tensors results = procedure_.run({inputs.begin(), inputs.end()}, {}, sizes,
                                     seconds.empty() ? nullptr : &timed);
    for (size_t i = 0; i < seconds.size(); ++i) seconds[i] = timed.steps[i].seconds;
    return results;
  }

  std::vector<StepReport> steps() const override { return report_.steps; }
  int64_t arena_bytes() const override { return report_.arena_bytes; }

 private:
  Procedure procedure_;
  Report report_;
};

}  // namespace

Procedure::Procedure(const Graph& graph, const CompileOptions& options) {
  const Backend& backend = backend_for(options.device);
  const auto interrupts = [&](const Node& node) {
    return interrupts_program(graph, node, backend, options);
  };
  for (ValueId id : graph.outputs) results_.push_back(graph.type(id));
  for (Stage& stage : split_into_stages(graph, interrupts)) {
    const Stage::Kind kind = stage.kind;
    PlannedStage& planned = kind == Stage::Kind::invariant ? invariant_.emplace(PlannedStage())
                                                           : stages_.emplace_back();
    planned.inputs = stage.inputs;
    finds_sizes_ |= kind == Stage::Kind::dynamic;
    if (kind == Stage::Kind::dynamic || kind == Stage::Kind::foreign) {
      planned.runner = std::make_unique<EagerRunner>(std::move(stage), options.device);
    } else if (kind == Stage::Kind::control) {
      finds_sizes_ |= stage.graph->nodes().back().op->dynamic;
      planned.runner = make_control_runner(std::move(stage), options);
    } else {
      planned.runner = std::make_unique<PlanCache>(std::move(stage.graph), options);
    }
  }
  std::set<int> read_later;
  for (auto planned = stages_.rbegin(); planned != stages_.rend(); ++planned) {
    for (int position : planned->inputs) {
      if (read_later.insert(position).second) planned->last_uses.push_back(position);
    }
  }
}

GraphPtr with_signature(const Graph& graph, const std::vector<bool>& invariant,
                        std::map<int, int> overwrites) {
  const auto is_invariant = [&](ValueId id) { return graph.producer(id).is_constant; };
  if (overwrites == graph.overwrites &&
      std::ranges::equal(graph.inputs, invariant, {}, is_invariant))
    return graph.shared_from_this();
  const auto marked = std::make_shared<Graph>();
  const Scope inside(*marked);
  Values inputs;
  for (ValueId id : graph.inputs) {
    Attrs attrs = graph.producer(id).attrs;
    attrs.set("invariant", static_cast<bool>(invariant[inputs.size()]));
    marked->inputs.push_back(inputs.emplace_back(ops::placeholder({}, attrs)).id());
  }
  for (const Value& output : replay(graph, inputs, *marked, {}))
    marked->outputs.push_back(marked->adopt(output).id());
  marked->overwrites = std::move(overwrites);
  return marked;
}

Procedure Procedure::optimized(const Graph& graph, const std::vector<bool>& invariant,
                               std::map<int, int> overwrites, const CompileOptions& options) {
  const GraphPtr marked = with_signature(
      graph, options.optimization_level > 0 ? invariant : std::vector<bool>(invariant.size()),
      std::move(overwrites));
  // Constants are folded on the CPU, so they are the same for every device.
  const GraphPtr optimal =
      optimize(with_constants_on({}, marked), backend_for(options.device), options);
  return {*with_constants_on(options.device, optimal), options};
}

Tensors Procedure::PlannedStage::run(const Tensors& handed_on, Bindings& sizes,
                                     Report* report) const {
  Tensors operands;
  for (int position : inputs) operands.push_back(handed_on[position]);
  return runner->run(operands, sizes, report);
}

Tensors Procedure::prepare(const Tensors& inputs) const {
  Bindings none;
  return invariant_ ? invariant_->run(inputs, none, nullptr) : Tensors();
}

Tensors Procedure::run(Tensors inputs, const Tensors& prepared, Bindings& sizes, Report* report,
                       FunctionRef<void()> approve) const {
  inputs.append(prepared);
  Tensors results;
  for (const PlannedStage& planned : stages_) {
    if (&planned == &stages_.back()) approve();
    inputs.append(std::exchange(results, {}));
    results = planned.run(inputs, sizes, report);
    for (int position : planned.last_uses) inputs[position] = {};
  }
  return results;
}

void Procedure::explain(const Bindings& sizes, Report& report) const {
  for (const PlannedStage& planned : stages_) {
    if (report.complete) planned.runner->explain(sizes, report);
  }
}

std::pair<std::shared_ptr<const Program>, std::vector<int>> Procedure::sole_program(
    const Bindings& sizes) const {
  if (invariant_ || stages_.size() != 1) return {};
  return {stages_[0].runner->program(sizes), stages_[0].inputs};
}

Tensors NodeRunner::run(std::span<const Tensor> operands, Bindings& sizes, Report* report) const {
  if (!report) return evaluate(operands, sizes);
  const auto start = std::chrono::steady_clock::now();
  Tensors results = evaluate(operands, sizes);
  Report own;
  explain(sizes, own);
  report->steps.emplace_back(own.steps[0]).seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return results;
}

void NodeRunner::explain(const Bindings& sizes, Report& report) const {
  StepReport& step =
      report.steps.emplace_back(StepReport{std::string(node().op->name), device_, {}, {}});
  step.note = note_;
  Bindings known = sizes;
  for (const Type& type : stage_.results)
    step.results.push_back({type.dtype, known.substitute(type.shape)});
  report.complete = !node().op->dynamic;
}

std::unique_ptr<Program> compile_stages(const Graph& graph, const CompileOptions& options) {
  return std::make_unique<StagedProgram>(graph, options);
}

}  // namespace alnico
