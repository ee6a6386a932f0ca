#include "backends/metal/program.h"

#include <chrono>

#include "backends/metal/compiled.h"
#include "backends/metal/in_place.h"
#include "backends/metal/package.h"
#include "backends/metal/storage.h"
#include "ir/builtin.h"
#include "passes/rewriter.h"

namespace alnico::metal {
namespace {

// Such as "3 add, 1 matmul".
std::string census(const Graph& graph) {
  const std::vector<int> uses = graph.use_counts();
  std::map<std::string_view, int> counts;
  for (const Node& node : graph.nodes()) {
    if (is_live(node, uses) && !node.is(ops::constant) && !node.is(ops::placeholder))
      ++counts[node.op->name];
  }
  std::vector<std::string> parts;
  for (const auto& [name, count] : counts) parts.push_back(cat(count, " ", name));
  return join(parts);
}

class MetalProgram : public Program {
 public:
  explicit MetalProgram(const Graph& graph) : step_{"mpsgraph", kDevice, {}, {}} {
    for (ValueId value : graph.inputs) step_.inputs.push_back(graph.type(value));
    for (ValueId value : graph.outputs) step_.results.push_back(graph.type(value));
    step_.note = census(graph);
    if (step_.note.empty()) step_.name = "copy";
  }

  Tensors run(std::span<const Tensor> inputs, std::span<double> seconds) const final {
    Tensors outputs;
    enter([&] {
      for (const auto& [dtype, shape] : step_.results) {
        const std::optional<int> input = reused_input(outputs.size());
        outputs.push_back(input
                              ? inputs[*input]
                              : allocate(Layout::contiguous(dtype, to_shape(shape)), Writer::gpu));
      }
      if (seconds.empty()) return encode(inputs, outputs);
      CommandQueue::instance().finish();
      const auto start = std::chrono::steady_clock::now();
      encode(inputs, outputs);
      CommandQueue::instance().finish();
      seconds[0] = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    });
    return outputs;
  }

  void run_into(const TensorRefs& inputs, const TensorRefs& outputs) const final {
    const auto starts_buffer = [](const Tensor* x) { return x->layout().offset == 0; };
    if (!std::ranges::all_of(outputs, starts_buffer)) return Program::run_into(inputs, outputs);
    enter([&] { encode(copies(inputs), copies(outputs)); });
    backend().synchronize();
  }

  std::vector<StepReport> steps() const final { return {step_}; }
  int64_t arena_bytes() const final { return 0; }  // MPSGraph keeps its own.

 private:
  // The input in whose buffer `encode` leaves an output, if any.
  virtual std::optional<int> reused_input(int /*output*/) const { return {}; }
  virtual void encode(std::span<const Tensor> inputs, const Tensors& outputs) const = 0;

  StepReport step_;
};

class LoweredProgram final : public MetalProgram {
 public:
  LoweredProgram(const Graph& graph, const CompileOptions& options)
      : MetalProgram(graph), in_place_(graph) {
    std::vector<ValueId> wanted;
    for (ValueId value : graph.outputs) {
      const auto input = std::ranges::find(graph.inputs, value);
      if (const Tensor* tensor = graph.constant(value)) {
        sources_.push_back({.constant = *tensor});
      } else if (input != graph.inputs.end()) {
        sources_.push_back({.input = static_cast<int>(input - graph.inputs.begin())});
      } else {
        if (!in_place_.input_for(sources_.size())) wanted.push_back(value);
        sources_.emplace_back();
      }
    }
    const int computed = wanted.size();
    for (ValueId value : in_place_.operands(graph)) wanted.push_back(value);

    Lowering lowering(options, graph.inputs.size());
    const Terms terms = lowering.lower(graph, wanted);
    Terms results = terms.slice(0, computed);
    results.append(in_place_.lower(lowering, graph, terms.slice(computed, terms.size())));
    compiled_.emplace(lowering, results);
  }

 private:
  // An output that is only copied, which works for every type, or else neither.
  struct Source {
    int input = -1;
    Tensor constant = {};
  };

  std::optional<int> reused_input(int output) const override { return in_place_.input_for(output); }

  void encode(std::span<const Tensor> inputs, const Tensors& outputs) const override {
    Tensors feeds, computed;
    for (const Tensor& x : inputs) feeds.push_back(is_feedable(x.layout()) ? x : x.clone());
    for (int i = 0; i < outputs.size(); ++i) {
      const auto& [input, constant] = sources_[i];
      if (reused_input(i)) continue;
      if (input < 0 && !constant) {
        computed.push_back(outputs[i]);
      } else {
        copy(outputs[i], constant ? constant : inputs[input]);
      }
    }
    const Tensors slices = in_place_.allocate_results();
    computed.append(slices);
    compiled_->run(feeds, computed, false);
    in_place_.commit(inputs, slices);
  }

  InPlaceWrites in_place_;
  std::vector<Source> sources_;
  std::optional<Compiled> compiled_;
};

// A package cannot be part of another MPSGraph, so the nodes beside it run one by one.
class ReplayedProgram final : public MetalProgram {
 public:
  explicit ReplayedProgram(GraphPtr graph) : MetalProgram(*graph), graph_(std::move(graph)) {}

 private:
  void encode(std::span<const Tensor> inputs, const Tensors& outputs) const override {
    const Values results = replay(*graph_, {inputs.begin(), inputs.end()}, eager_builder(), {});
    for (int i = 0; i < outputs.size(); ++i) copy(outputs[i], results[i].tensor());
  }

  GraphPtr graph_;
};

}  // namespace

std::unique_ptr<Program> make_program(GraphPtr graph, const CompileOptions& options) {
  if (std::ranges::any_of(graph->nodes(), [](const Node& node) { return node.is(package_op); }))
    return std::make_unique<ReplayedProgram>(std::move(graph));
  return std::make_unique<LoweredProgram>(*graph, options);
}

}  // namespace alnico::metal
