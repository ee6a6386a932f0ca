#include "runtime/executable.h"

#include <chrono>

#include "core/threads.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "runtime/devices.h"
#include "runtime/plan_cache.h"

namespace alnico {
namespace {

std::vector<Port> describe(const Graph& graph, const std::vector<ValueId>& ids,
                           std::vector<std::string> names, std::string_view role) {
  if (!names.empty() && names.size() != ids.size()) {
    fail(ErrorKind::value, "expected ", ids.size(), " ", role, " names, got ", names.size());
  }
  names.resize(ids.size());
  std::vector<Port> ports;
  std::unordered_map<std::string, int> seen;
  for (size_t i = 0; i < ids.size(); ++i) {
    ports.push_back({names[i].empty() ? cat(role, i) : names[i], graph.type(ids[i])});
    if (seen[ports.back().name]++)
      fail(ErrorKind::value, "two ", role, "s are named '", ports.back().name, "'");
  }
  return ports;
}

std::string list_names(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(cat("'", port.name, "'"));
  return names.empty() ? "none" : join(names);
}

void check_count(const std::vector<Port>& ports, size_t count) {
  if (count > ports.size()) {
    fail(ErrorKind::type, "expected ", ports.size(), " inputs (", list_names(ports), "), got ",
         count);
  }
  if (count < ports.size()) {
    fail(ErrorKind::type, "missing input ", list_names({ports.begin() + count, ports.end()}));
  }
}

void append_steps(Report& report, const Program& program, std::span<const double> seconds = {}) {
  std::vector<StepReport> steps = program.steps();
  for (size_t i = 0; i < seconds.size(); ++i) steps[i].seconds = seconds[i];
  report.steps.insert(report.steps.end(), steps.begin(), steps.end());
  report.arena_bytes = std::max(report.arena_bytes, program.arena_bytes());
}

Tensors run_planned(const Program& program, const Tensors& operands, Report* report) {
  if (!report) return program.run(operands);
  std::vector<double> seconds(program.steps().size());
  Tensors results = program.run(operands, seconds);
  append_steps(*report, program, seconds);
  return results;
}

StepReport describe_dynamic(const Stage& stage, Device device) {
  const Node& node = stage.graph->producer(stage.graph->outputs[0]);
  return {std::string(node.op->name),
          device,
          {},
          {stage.dynamic_results.begin(), stage.dynamic_results.end()}};
}

// Runs a dynamic node eagerly, and binds the sizes that it finds.
Tensors run_dynamic(const Stage& stage, const Tensors& operands, Bindings& sizes, Report* report) {
  const auto start = std::chrono::steady_clock::now();
  Tensors results;
  for (const Value& value :
       replay(*stage.graph, {operands.begin(), operands.end()}, eager_builder(), sizes)) {
    const Dims& shape = stage.dynamic_results[results.size()].shape;
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].is_symbol()) sizes.bind(shape[axis], value.size(axis));
    }
    results.push_back(value.tensor().contiguous());
  }
  if (report) {
    report->steps.push_back(describe_dynamic(stage, results[0].device()));
    report->steps.back().seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  return results;
}

}  // namespace

Executable::Executable(GraphPtr graph, const CompileOptions& options,
                       std::vector<std::string> output_names)
    : source_(std::move(graph)), options_(options) {
  const int level = options.optimization_level;
  if (level != 0 && level != 1)
    fail(ErrorKind::value, "expected an optimization_level of 0 or 1, got ", level);
  std::vector<std::string> input_names;
  for (ValueId id : source_->inputs) input_names.push_back(source_->name(id));
  inputs_ = describe(*source_, source_->inputs, std::move(input_names), "input");
  outputs_ = describe(*source_, source_->outputs, std::move(output_names), "output");

  for (Stage& stage : split_into_stages(*optimize(source_, backend_for(options.device), level))) {
    stages_.push_back(std::make_unique<PlanCache>(std::move(stage), options));
  }
  trim_cache();  // No run will ask for the blocks that folding the weights went through.
}

Executable::~Executable() = default;

int Executable::input_index(std::string_view name) const {
  const auto found = std::ranges::find(inputs_, name, &Port::name);
  if (found == inputs_.end()) {
    fail(ErrorKind::type, "there is no input named '", name, "'; the inputs are ",
         list_names(inputs_));
  }
  return static_cast<int>(found - inputs_.begin());
}

Bindings Executable::bind(std::span<const Type> given) const {
  Bindings sizes;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const auto& [name, wanted] = inputs_[i];
    const auto refuse = [&](ErrorKind kind, const auto&... reason) {
      fail(kind, "input '", name, "': expected ", reason...);
    };
    const Dims& shape = given[i].shape;
    if (given[i].dtype != wanted.dtype)
      refuse(ErrorKind::type, wanted.dtype, ", got ", given[i].dtype);
    if (shape.size() != wanted.rank())
      refuse(ErrorKind::value, "shape ", wanted.shape, ", got ", shape);
    for (int axis = 0; axis < shape.size(); ++axis) {
      const Dim& size = wanted.shape[axis];
      const Dim* bound = size.known() ? &size : sizes.find(size);
      if (bound ? surely_differ(*bound, shape[axis]) : surely_less(shape[axis], 0)) {
        const std::string earlier =
            bound && !size.known() ? cat(" with ", size, " = ", *bound) : "";
        refuse(ErrorKind::value, "shape ", wanted.shape, earlier, ", got ", shape);
      }
      if (!bound) sizes.bind(size, shape[axis]);
    }
  }
  return sizes;
}

Bindings Executable::bind(std::span<const Shape> shapes) const {
  check_count(inputs_, shapes.size());
  std::vector<Type> types;
  for (size_t i = 0; i < shapes.size(); ++i)
    types.push_back({inputs_[i].type.dtype, to_dims(shapes[i])});
  return bind(types);
}

Tensors Executable::execute(std::span<const Tensor> inputs, Report* report) const {
  check_count(inputs_, inputs.size());
  SmallVector<Type, 4> types;
  for (const Tensor& input : inputs) {
    if (!input) fail(ErrorKind::type, "missing input '", inputs_[types.size()].name, "'");
    types.push_back({input.dtype(), to_dims(input.shape())});
  }
  Bindings sizes = bind(types);

  const EfficiencyScope efficiency(options_.efficiency);
  Tensors handed_on, results;
  for (const Tensor& input : inputs) handed_on.push_back(input.contiguous());
  for (const auto& plans : stages_) {
    handed_on.append(results);
    const Stage& stage = plans->stage();
    Tensors operands;
    for (int position : stage.inputs) operands.push_back(handed_on[position]);
    results = stage.is_dynamic() ? run_dynamic(stage, operands, sizes, report)
                                 : run_planned(*plans->program(sizes), operands, report);
  }
  return results;
}

Tensors Executable::run(std::span<const Tensor> inputs) const { return execute(inputs, nullptr); }

Values Executable::call(const Values& inputs) const {
  const Value* traced =
      std::ranges::find_if(inputs, [](const Value& input) { return input && input.is_traced(); });
  check_count(inputs_, inputs.size());
  Values operands;
  for (const Value& input : inputs) {
    const Port& port = inputs_[operands.size()];
    if (!input) fail(ErrorKind::type, "missing input '", port.name, "'");
    const bool takes_type =
        input.is_literal() && promote_literal(port.type.dtype, input.dtype()) == port.type.dtype;
    operands.push_back(cast(input, takes_type ? port.type.dtype : input.dtype()));
  }
  if (traced == inputs.end()) {
    Tensors tensors;
    for (const Value& operand : operands) tensors.push_back(operand.tensor());
    const Tensors results = run(tensors);
    return {results.begin(), results.end()};
  }
  Graph& target = *traced->graph();
  std::vector<Type> types;
  for (Value& operand : operands) {
    operand = target.adopt(operand);
    types.push_back(operand.type());
  }
  return replay(*source_, operands, target, bind(types));
}

std::vector<Type> Executable::specialize(std::span<const Shape> shapes) const {
  explain(shapes);
  Bindings sizes = bind(shapes);
  std::vector<Type> types;
  for (const Port& port : outputs_)
    types.push_back({port.type.dtype, sizes.substitute(port.type.shape)});
  return types;
}

Report Executable::explain(std::span<const Shape> shapes) const {
  const Bindings sizes = bind(shapes);
  Report report;
  for (const auto& plans : stages_) {
    if (plans->stage().is_dynamic()) {
      report.steps.push_back(describe_dynamic(plans->stage(), options_.device));
      report.complete = false;
      break;
    }
    append_steps(report, *plans->program(sizes));
  }
  return report;
}

Report Executable::profile(std::span<const Tensor> inputs, int repeats) const {
  if (repeats < 1) fail(ErrorKind::value, "expected repeats of at least 1, got ", repeats);
  Report result;
  execute(inputs, &result);
  std::vector<std::vector<double>> samples(result.steps.size());
  for (int i = 0; i < repeats; ++i) {
    Report report;
    execute(inputs, &report);
    for (size_t step = 0; step < samples.size(); ++step)
      samples[step].push_back(report.steps.at(step).seconds);
  }
  for (size_t step = 0; step < samples.size(); ++step) {
    std::ranges::sort(samples[step]);
    result.steps[step].seconds = samples[step][repeats / 2];
  }
  return result;
}

}  // namespace alnico
