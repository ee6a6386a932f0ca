#include "runtime/executable.h"

#include <numeric>

#include "core/device_memory.h"
#include "core/locks.h"
#include "core/os/cpu_count.h"
#include "core/thread_choice.h"
#include "core/threads.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "runtime/devices.h"
#include "runtime/transfer.h"

namespace alnico {
namespace {

Tensors elements_of(const Values& operands) {
  Tensors tensors;
  for (const Value& operand : operands) {
    if (operand.is_traced()) fail(ErrorKind::type, "a value of a graph cannot be run into buffers");
    tensors.push_back(operand.variable() ? operand.variable()->read() : operand.tensor());
  }
  return tensors;
}

// A variable moves to where it is run.
void move_variables(const Variables& variables, Device device) {
  std::vector<int> all(variables.size());
  std::iota(all.begin(), all.end(), 0);
  Transaction transaction(variables, all);
  Tensors moved;
  for (const Tensor& value : transaction.values()) moved.push_back(to_device(value, device));
  wait_if_pending(device, moved);
  transaction.commit(moved);
}

Function with_stored_weights(Function function, const CompileOptions& options) {
  if (validated(options).optimization_level == 0) return function;
  const ThreadChoice threads(options.threads);
  function.graph = recognize_quantized_weights(*function.graph);
  function.graph = backend_for(options.device).store_weights(std::move(function.graph), options);
  return function;
}

Procedure make_procedure(const Function& function, const CompileOptions& options) {
  const ThreadChoice threads(options.threads);
  std::vector<bool> invariant(function.input_count(), false);
  invariant.resize(function.graph->inputs.size(), true);
  std::map<int, int> overwrites = overwrites_of(function);
  for (const auto& [output, input] : overwrites) invariant[input] = false;
  return Procedure::optimized(*function.graph, invariant, std::move(overwrites), options);
}

}  // namespace

void plan_ahead(const Executable& executable) {
  std::vector<Shape> shapes;
  for (const Port& port : executable.inputs()) {
    if (!all_known(port.type.shape)) return;
    shapes.push_back(to_shape(port.type.shape));
  }
  if (executable.options().device != Device()) executable.explain(shapes);
}

Value for_later(const Value& input, bool borrow) {
  if (input.variable()) return borrow ? input : input.variable()->read();
  if (!input.tensor()) fail(ErrorKind::type, "a value of a graph cannot be run asynchronously");
  return borrow || input.is_literal() ? input : input.tensor().frozen();
}

Executable::Executable(Function function, const CompileOptions& options,
                       std::vector<std::string> output_names)
    : source_(with_stored_weights(std::move(function), options)),
      options_(options),
      inputs_(describe_inputs(source_)),
      outputs_(describe_outputs(source_, std::move(output_names))),
      variables_(describe_variables(source_)),
      procedure_(make_procedure(source_, options)) {
  trim_cache();  // No run will ask for the blocks that folding the weights went through.
}

Function Executable::original() const {
  return {restore_weights(*source_.graph), source_.variables, source_.assigned};
}

int Executable::input_index(std::string_view name) const {
  const auto found = std::ranges::find(inputs_, name, &Port::name);
  if (found == inputs_.end()) {
    fail(ErrorKind::type, "there is no input named '", name, "'; the inputs are ",
         list_names(inputs_));
  }
  return static_cast<int>(found - inputs_.begin());
}

Tensors Executable::execute(std::span<const Tensor> inputs, Report* report,
                            const TensorRefs& targets) const {
  Bindings sizes = bind_sizes(inputs_, inputs);
  const EfficiencyScope efficiency(options_.efficiency);
  const ThreadChoice threads(options_.threads);
  Tensors operands;
  const Device device = options_.device;
  for (const Tensor& input : inputs) operands.push_back(to_device(input, device).contiguous());
  std::optional<Transaction> transaction;
  const auto is_here = [&](const Tensor& value) { return value.device() == device; };
  while (!std::ranges::all_of(transaction.emplace(source_.variables, source_.assigned).values(),
                              is_here)) {
    transaction.reset();
    move_variables(source_.variables, device);
  }
  for (const Tensor& value : transaction->values()) operands.push_back(value);
  const Tensors kept = prepared(operands, transaction->version());
  Tensors results = procedure_.run(std::move(operands), kept, sizes, report, [&] {
    for (int i = 0; i < targets.size(); ++i) {
      const Type& type = procedure_.results()[i];
      for_output(outputs_[i], [&] {
        check_target(*targets[i], type.dtype, to_shape(sizes.substitute(type.shape)));
      });
    }
  });
  if (!source_.assigned.empty()) wait_if_pending(device, results);
  transaction->commit(std::span(results).subspan(outputs_.size()));
  results.resize(outputs_.size());
  return results;
}

Tensors Executable::prepared(const Tensors& inputs, uint64_t version) const {
  if (!procedure_.needs_preparing()) return {};
  return prepared_.get(version, [&] {
    const Tensors fresh = procedure_.prepare(inputs);
    wait_if_pending(options_.device, fresh);
    return fresh;
  });
}

Tensors Executable::run(std::span<const Tensor> inputs) const { return execute(inputs, nullptr); }

void Executable::call_into(const Values& inputs, const Tensors& outputs) const {
  if (current_scope() && !variables_.empty())
    fail(ErrorKind::type,
         "inside a graph, an executable with variables cannot be run into buffers");
  run_into(references(elements_of(typed(inputs))), references(outputs));
}

// Literals take their inputs' types.
Values Executable::typed(const Values& inputs) const {
  check_count(inputs_, inputs.size());
  Values operands;
  for (const Value& input : inputs) {
    const Port& port = inputs_[operands.size()];
    if (!input) fail(ErrorKind::type, "missing input '", port.name, "'");
    const bool takes_type =
        input.is_literal() && promote_literal(port.type.dtype, input.dtype()) == port.type.dtype;
    operands.push_back(cast(input, takes_type ? port.type.dtype : input.dtype()));
  }
  return operands;
}

Values Executable::call(const Values& inputs) const {
  const Values operands = typed(inputs);
  // In a trace it must read and assign its variables there, whatever its inputs are.
  Values deciding = operands;
  deciding.append({source_.variables.begin(), source_.variables.end()});
  const auto is_symbolic = [](const Value& x) {
    return x.is_traced() || (x.variable() && current_scope());
  };
  auto* target = std::ranges::any_of(deciding, is_symbolic)
                     ? dynamic_cast<Graph*>(&builder_for(deciding))
                     : nullptr;
  if (target) return inline_into(*target, operands);
  const Tensors results = run(elements_of(operands));
  return {results.begin(), results.end()};
}

Values Executable::inline_into(Graph& target, Values operands) const {
  std::vector<Type> types;
  for (const Value& operand : operands) types.push_back(operand.type());
  const Bindings sizes = bind_sizes(inputs_, types);
  operands.append({source_.variables.begin(), source_.variables.end()});
  return target.in_order([&] {
    for (Value& operand : operands) operand = target.adopt(operand);
    Values results = replay(*original().graph, operands, target, sizes);
    int output = source_.output_count();
    for (int variable : source_.assigned)
      target.assign(source_.variables[variable], results[output++]);
    results.resize(outputs_.size());
    return results;
  });
}

std::vector<Type> Executable::specialize(std::span<const Shape> shapes) const {
  explain(shapes);
  Bindings sizes = bind_sizes(inputs_, shapes);
  std::vector<Type> types;
  for (const Port& port : outputs_)
    types.push_back({port.type.dtype, sizes.substitute(port.type.shape)});
  return types;
}

Report Executable::explain(std::span<const Shape> shapes) const {
  Report report;
  procedure_.explain(bind_sizes(inputs_, shapes), report);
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
