#include "runtime/dry_run.h"

#include "backends/cuda/backend.h"
#include "passes/passes.h"
#include "passes/stages.h"

namespace alnico {

Report dry_run_on_cuda(const Executable& executable, int architecture) {
  const auto backend = cuda::dry_backend(architecture);
  CompileOptions options = executable.options();
  options.device = {Device::Kind::cuda};
  const Function function = executable.original();
  const std::vector<bool> none_invariant(function.graph->inputs.size());
  GraphPtr graph = with_signature(*function.graph, none_invariant, overwrites_of(function));
  graph = specialize(*optimize(graph, *backend, options), {}, *backend, options);

  const auto interrupts = [&](const Node& node) {
    return interrupts_program(*graph, node, *backend, options);
  };
  Report report;
  for (const Stage& stage : split_into_stages(*graph, interrupts)) {
    if (stage.kind != Stage::Kind::planned) continue;
    const auto program = backend->compile(stage.graph, options);
    std::ranges::move(program->steps(), std::back_inserter(report.steps));
    report.arena_bytes = std::max(report.arena_bytes, program->arena_bytes());
  }
  return report;
}

}  // namespace alnico
