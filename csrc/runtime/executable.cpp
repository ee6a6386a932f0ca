#include "runtime/executable.h"

#include <numeric>
#include <set>

#include "core/device_memory.h"
#include "core/locks.h"
#include "core/os/cpu_count.h"
#include "core/thread_choice.h"
#include "core/threads.h"
#include "passes/rewriter.h"
#include "runtime/devices.h"
#include "runtime/transfer.h"

namespace alnico {
namespace {

constexpr size_t kMaxShortcuts = 16;
constexpr std::string_view kPrecisions[] = {"exact", "fast", "float16", "bfloat16"};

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

std::vector<Port> describe_variables(const Function& function) {
  std::set<std::string> taken, given;
  for (const auto& variable : function.variables) taken.insert(variable->name);

  std::vector<Port> ports;
  for (const auto& variable : function.variables) {
    const std::string stem =
        variable->name.empty() ? cat("variable", ports.size()) : variable->name;
    std::string name = stem;
    const auto is_free = [&] {
      return !given.contains(name) && (name == variable->name || !taken.contains(name));
    };
    for (int suffix = 1; !is_free(); ++suffix) name = cat(stem, ".", suffix);
    ports.push_back({*given.insert(name).first, variable->type()});
  }
  return ports;
}

Tensors elements_of(const Values& operands) {
  Tensors tensors;
  for (const Value& operand : operands) {
    if (operand.is_traced()) fail(ErrorKind::type, "a value of a graph cannot be run into buffers");
    tensors.push_back(operand.variable() ? operand.variable()->read() : operand.tensor());
  }
  return tensors;
}

// Runs `check`, and names an output in its errors.
void for_output(const Port& port, FunctionRef<void()> check) try { check(); } catch (Error& error) {
  error.add_context(cat("output '", port.name, "'"));
  throw;
}

// A variable moves to where it is run.
void move_variables(const Variables& variables, Device device) {
  std::vector<int> all(variables.size());
  std::iota(all.begin(), all.end(), 0);
  Transaction transaction(variables, all);
  Tensors moved;
  for (const Tensor& value : transaction.values()) moved.push_back(to_device(value, device));
  settle(device, moved);
  transaction.commit(moved);
}

Procedure make_procedure(const Function& function, const CompileOptions& options) {
  const ThreadChoice threads(options.threads);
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

const CompileOptions& validated(const CompileOptions& options) {
  const int level = options.optimization_level;
  if (level != 0 && level != 1)
    fail(ErrorKind::value, "expected an optimization_level of 0 or 1, got ", level);
  if (options.threads < 0 || options.threads > kMaxThreads)
    fail(ErrorKind::value, "expected from 1 to ", kMaxThreads, " threads, got ", options.threads);
  backend_for(options.device);
  return options;
}

Precision parse_precision(std::string_view name) {
  const auto found = std::ranges::find(kPrecisions, name);
  if (found == std::end(kPrecisions))
    fail(ErrorKind::value, "expected precision '", join(kPrecisions, "' or '"), "', got '", name,
         "'");
  return static_cast<Precision>(found - kPrecisions);
}

std::string to_string(Precision precision) { return cat(kPrecisions[static_cast<int>(precision)]); }

bool is_efficiency(std::string_view profile) {
  if (profile != "performance" && profile != "efficiency")
    fail(ErrorKind::value, "expected profile 'performance' or 'efficiency', got '", profile, "'");
  return profile == "efficiency";
}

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

struct Executable::Shortcut {
  // A row-major tensor.
  struct Slot {
    DType dtype;
    Shape shape;
    int64_t bytes;

    bool has_type_of(const Tensor& x) const {
      if (x.dtype() != dtype || x.rank() != shape.size()) return false;
      for (int axis = 0; axis < shape.size(); ++axis) {
        if (x.shape()[axis] != shape[axis]) return false;
      }
      return true;
    }
  };

  std::vector<Slot> inputs;
  std::vector<std::optional<Slot>> outputs;  // Empty where data decide the shape.
  std::shared_ptr<const Program> program;    // Null if a run takes more than one.
  std::vector<int> operands;

  // Whether the program can read and write these tensors where they lie.
  bool suits(const TensorRefs& sources, const TensorRefs& targets, Device device) const {
    if (!program) return false;
    SmallVector<std::pair<uintptr_t, uintptr_t>, 8> spans;
    const auto add = [&](const Tensor& x, const Slot& slot) {
      const auto first = reinterpret_cast<uintptr_t>(x.data());
      spans.emplace_back(first, first + slot.bytes);
      return x.device() == device && x.layout().is_contiguous();
    };
    for (int i = 0; i < sources.size(); ++i) {
      if (!add(*sources[i], inputs[i])) return false;
    }
    for (int i = 0; i < targets.size(); ++i) {
      const Tensor& x = *targets[i];
      if (!outputs[i]->has_type_of(x) || x.storage()->access != Access::writable ||
          !add(x, *outputs[i]))
        return false;
      const auto [first, end] = spans.back();
      for (int k = 0; k + 1 < spans.size(); ++k) {
        if (spans[k].first < end && first < spans[k].second) return false;
      }
    }
    return true;
  }
};

Executable::Executable(Function function, const CompileOptions& options,
                       std::vector<std::string> output_names)
    : source_(std::move(function)),
      options_(validated(options)),
      inputs_(describe_inputs(source_)),
      outputs_(describe(*source_.graph,
                        std::span(source_.graph->outputs).first(source_.output_count()),
                        std::move(output_names), "output")),
      variables_(describe_variables(source_)),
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

Bindings Executable::bind(std::span<const Tensor> inputs) const {
  check_count(inputs_, inputs.size());
  SmallVector<Type, 4> types;
  for (const Tensor& input : inputs) {
    if (!input) fail(ErrorKind::type, "missing input '", inputs_[types.size()].name, "'");
    types.push_back({input.dtype(), to_dims(input.shape())});
  }
  return bind(types);
}

Tensors Executable::execute(std::span<const Tensor> inputs, Report* report,
                            const TensorRefs& targets) const {
  Bindings sizes = bind(inputs);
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
  if (!source_.assigned.empty()) settle(device, results);
  transaction->commit(std::span(results).subspan(outputs_.size()));
  results.resize(outputs_.size());
  return results;
}

Tensors Executable::prepared(const Tensors& inputs, uint64_t version) const {
  if (!procedure_.needs_preparing()) return {};
  std::unique_lock lock(mutex_of(this));
  if (prepared_version_ == version) return prepared_;
  prepared_version_.reset();
  Tensors stale = std::exchange(prepared_, {});
  lock.unlock();
  stale.clear();
  const Tensors fresh = procedure_.prepare(inputs);
  settle(options_.device, fresh);
  lock.lock();
  prepared_version_ = version;
  return prepared_ = fresh;
}

Tensors Executable::run(std::span<const Tensor> inputs) const { return execute(inputs, nullptr); }

std::shared_ptr<const Executable::Shortcut> Executable::shortcut(const TensorRefs& inputs) const {
  const auto fits = [](const Tensor* x, const Shortcut::Slot& slot) {
    return slot.has_type_of(*x);
  };
  {
    const std::lock_guard lock(mutex_of(this));
    for (const auto& known : shortcuts_) {
      if (std::ranges::equal(inputs, known->inputs, fits)) return known;
    }
  }
  Bindings sizes = bind(copies(inputs));
  const auto made = std::make_shared<Shortcut>();
  if (variables_.empty()) std::tie(made->program, made->operands) = procedure_.sole_program(sizes);
  const auto slot = [](DType dtype, const Shape& shape) {
    return Shortcut::Slot{dtype, shape, checked_multiply(element_count(shape), size_of(dtype))};
  };
  for (const Tensor* input : inputs) made->inputs.push_back(slot(input->dtype(), input->shape()));
  for (const auto& [name, type] : outputs_) {
    const Dims shape = sizes.substitute(type.shape);
    made->outputs.push_back(all_known(shape) ? std::optional(slot(type.dtype, to_shape(shape)))
                                             : std::nullopt);
  }
  const std::lock_guard lock(mutex_of(this));
  if (shortcuts_.size() == kMaxShortcuts) shortcuts_.erase(shortcuts_.begin());
  return shortcuts_.emplace_back(made);
}

void Executable::run_into(const TensorRefs& inputs, const TensorRefs& outputs) const {
  if (std::cmp_not_equal(outputs.size(), outputs_.size())) {
    fail(ErrorKind::value, "expected ", outputs_.size(), " outputs (", list_names(outputs_),
         "), got ", outputs.size());
  }
  const EfficiencyScope efficiency(options_.efficiency);
  const ThreadChoice threads(options_.threads);
  const auto plan = shortcut(inputs);
  if (plan->suits(inputs, outputs, options_.device)) {
    TensorRefs operands;
    for (int position : plan->operands) operands.push_back(inputs[position]);
    return plan->program->run_into(operands, outputs);
  }
  // Checked first, so that a refusal changes no variable.
  for (int i = 0; i < outputs.size(); ++i) {
    const Tensor& output = *outputs[i];
    // Interleaved views share a span of memory, and yet no element.
    const auto collides = [&](const Tensor* other) {
      return output == *other ? output.size() > 0
                              : output.layout().is_contiguous() &&
                                    other->layout().is_contiguous() && may_overlap(output, *other);
    };
    for_output(outputs_[i], [&] {
      check_target(output, outputs_[i].type.dtype,
                   plan->outputs[i] ? plan->outputs[i]->shape : output.shape());
      if (std::any_of(outputs.begin(), outputs.begin() + i, collides))
        fail(ErrorKind::value, "it overlaps an earlier output");
    });
  }
  const Tensors results = execute(copies(inputs), nullptr, outputs);
  for (int i = 0; i < outputs.size(); ++i)
    for_output(outputs_[i], [&] { overwrite(*outputs[i], results[i]); });
}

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
