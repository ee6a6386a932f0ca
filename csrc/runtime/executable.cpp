#include "runtime/executable.h"

#include "core/threads.h"
#include "passes/rewriter.h"

namespace alnico {
namespace {

std::vector<Port> describe(const Graph& graph, std::span<const ValueId> ids,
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

std::vector<Port> describe_inputs(const Function& function) {
  const Graph& graph = *function.graph;
  const auto ids = std::span(graph.inputs).first(function.input_count());
  std::vector<std::string> names;
  for (ValueId id : ids) names.push_back(graph.name(id));
  return describe(graph, ids, std::move(names), "input");
}

Procedure make_procedure(const Function& function, const CompileOptions& options) {
  const int level = options.optimization_level;
  if (level != 0 && level != 1)
    fail(ErrorKind::value, "expected an optimization_level of 0 or 1, got ", level);
  std::vector<bool> invariant(function.input_count(), false);
  invariant.resize(function.graph->inputs.size(), true);
  std::map<int, int> overwrites;
  int output = function.output_count();
  for (int variable : function.assigned) {
    const int input = overwrites[output++] = function.input_count() + variable;
    invariant[input] = false;
  }
  return Procedure::optimized(*function.graph, invariant, std::move(overwrites), options);
}

}  // namespace

Executable::Executable(Function function, const CompileOptions& options,
                       std::vector<std::string> output_names)
    : source_(std::move(function)),
      options_(options),
      inputs_(describe_inputs(source_)),
      outputs_(describe(*source_.graph,
                        std::span(source_.graph->outputs).first(source_.output_count()),
                        std::move(output_names), "output")),
      procedure_(make_procedure(source_, options)) {
  trim_cache();  // No run will ask for the blocks that folding the weights went through.
}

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
  Tensors operands;
  for (const Tensor& input : inputs) operands.push_back(input.contiguous());
  Transaction transaction(source_.variables, source_.assigned);
  for (const Tensor& value : transaction.values()) operands.push_back(value);
  const Tensors kept = prepared(operands, transaction.version());
  Tensors results = procedure_.run(std::move(operands), kept, sizes, report);
  transaction.commit(std::span(results).subspan(outputs_.size()));
  results.resize(outputs_.size());
  return results;
}

Tensors Executable::prepared(const Tensors& inputs, uint64_t version) const {
  if (!procedure_.needs_preparing()) return {};
  std::unique_lock lock(mutex_);
  if (prepared_version_ == version) return prepared_;
  prepared_version_.reset();
  prepared_.clear();
  lock.unlock();
  const Tensors fresh = procedure_.prepare(inputs);
  lock.lock();
  prepared_version_ = version;
  return prepared_ = fresh;
}

Tensors Executable::run(std::span<const Tensor> inputs) const { return execute(inputs, nullptr); }

Values Executable::call(const Values& inputs) const {
  check_count(inputs_, inputs.size());
  Values operands;
  for (const Value& input : inputs) {
    const Port& port = inputs_[operands.size()];
    if (!input) fail(ErrorKind::type, "missing input '", port.name, "'");
    const bool takes_type =
        input.is_literal() && promote_literal(port.type.dtype, input.dtype()) == port.type.dtype;
    operands.push_back(cast(input, takes_type ? port.type.dtype : input.dtype()));
  }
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
  Tensors tensors;
  for (const Value& operand : operands)
    tensors.push_back(operand.variable() ? operand.variable()->read() : operand.tensor());
  const Tensors results = run(tensors);
  return {results.begin(), results.end()};
}

Values Executable::inline_into(Graph& target, Values operands) const {
  std::vector<Type> types;
  for (const Value& operand : operands) types.push_back(operand.type());
  const Bindings sizes = bind(types);
  operands.append({source_.variables.begin(), source_.variables.end()});
  return target.in_order([&] {
    for (Value& operand : operands) operand = target.adopt(operand);
    Values results = replay(*source_.graph, operands, target, sizes);
    int output = source_.output_count();
    for (int variable : source_.assigned)
      target.assign(source_.variables[variable], results[output++]);
    results.resize(outputs_.size());
    return results;
  });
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
  Report report;
  procedure_.explain(bind(shapes), report);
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
