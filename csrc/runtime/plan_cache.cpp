#include "runtime/plan_cache.h"

#include <cstdio>

#include "ir/print.h"
#include "passes/passes.h"
#include "runtime/devices.h"

namespace alnico {
namespace {

void append_steps(Report& report, const Program& program, std::span<const double> seconds = {}) {
  std::vector<StepReport> steps = program.steps();
  for (size_t i = 0; i < seconds.size(); ++i) steps[i].seconds = seconds[i];
  report.steps.insert(report.steps.end(), steps.begin(), steps.end());
  report.arena_bytes = std::max(report.arena_bytes, program.arena_bytes());
}

// Later stages, variables and the caller's buffers are sized by the types that shape rules gave for
// unknown sizes. A rule may read a size differently once it is known, as reshape does -1.
void check_outputs(const Graph& general, Bindings sizes, const Graph& specialized) {
  for (size_t i = 0; i < general.outputs.size(); ++i) {
    const Type &declared = general.type(general.outputs[i]),
               &found = specialized.type(specialized.outputs[i]);
    if (found != Type{declared.dtype, sizes.substitute(declared.shape)})
      fail(ErrorKind::value, "for these sizes, a value of type ", declared, " would be a ", found);
  }
}

}  // namespace

PlanCache::PlanCache(GraphPtr graph, const CompileOptions& options)
    : graph_(std::move(graph)), options_(options) {
  for (const Node& node : graph_->nodes()) {
    node.for_each_symbol([&](const Dim& symbol) {
      if (std::ranges::find(symbols_, symbol) == symbols_.end()) symbols_.push_back(symbol);
    });
  }
}

Tensors PlanCache::run(std::span<const Tensor> operands, Bindings& sizes, Report* report) const {
  const auto planned = program(sizes);
  if (!report) return planned->run(operands);
  std::vector<double> seconds(planned->steps().size());
  Tensors results = planned->run(operands, seconds);
  append_steps(*report, *planned, seconds);
  return results;
}

void PlanCache::explain(const Bindings& sizes, Report& report) const {
  append_steps(report, *program(sizes));
}

std::shared_ptr<const Program> PlanCache::program(const Bindings& sizes) const {
  Shape key;
  for (const Dim& symbol : symbols_) key.push_back(sizes.find(symbol)->value());
  return plans_.get(key, [&] { return plan(sizes); });
}

std::shared_ptr<const Program> PlanCache::plan(const Bindings& sizes) const {
  const Backend& backend = backend_for(options_.device);
  const GraphPtr graph = specialize(*graph_, sizes, backend, options_);
  dump_graph("specialized", *graph);
  check_outputs(*graph_, sizes, *graph);
  // A composite may have decomposed into a loop, or into something that the device lacks.
  const auto interrupts = [&](const Node& node) {
    return interrupts_program(*graph, node, backend, options_);
  };
  const std::shared_ptr<const Program> planned = std::ranges::any_of(graph->nodes(), interrupts)
                                                     ? compile_stages(*graph, options_)
                                                     : backend.compile(graph, options_);
  if (options_.verbose) {
    std::vector<Type> types;
    for (ValueId id : graph->inputs) types.push_back(graph->type(id));
    std::fputs(cat("alnico: planned ", planned->steps().size(), " steps and an arena of ",
                   planned->arena_bytes(), " bytes for (", join(types), ")\n")
                   .c_str(),
               stderr);
  }
  return planned;
}

}  // namespace alnico
