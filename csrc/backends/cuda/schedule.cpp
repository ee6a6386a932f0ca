#include "backends/cuda/schedule.h"

#include <cstring>

#include "core/device_memory.h"
#include "passes/fusion.h"

namespace alnico::cuda {
namespace {

using Kind = BufferInfo::Kind;

auto& registry() {
  static std::unordered_map<const Op*, Rule> rules;
  return rules;
}

constexpr FusionRules kFusion = {
    .is_elementwise =
        [](const Node& node) {
          const Rule* rule = find_rule(*node.op);
          return rule && rule->expression;
        },
    .is_reduction =
        [](const Node& node) {
          const Rule* rule = find_rule(*node.op);
          return rule && rule->combine;
        },
    .bias_axis =
        [](const Graph& graph, const Node& node) {
          const Rule* rule = find_rule(*node.op);
          return rule && rule->bias_axis ? rule->bias_axis(graph.call(node)) : std::nullopt;
        },
    .max_registers = 64,
    .has_activations = false,
};

Layout layout_of(const Type& type) { return Layout::contiguous(type.dtype, to_shape(type.shape)); }

class Scheduler final : public Lowering {
 public:
  Schedule run(const Graph& graph, const CompileOptions& options) {
    precision = options.precision;
    start(graph);
    for (const Group& group : group_nodes(graph, kFusion, options.optimization_level > 0)) {
      name_ = "copy";
      if (group.head && group.head->op->view) {
        add_view(*group.head);
      } else if (group.head && find_rule(*group.head->op)->lower) {
        add_kernel(graph, group);
      } else {
        add_chain(graph, group.chain, group.head);
      }
    }
    name_ = "copy";
    return done(finish());
  }

  Schedule run(const Call& call, const Types& types) {
    Site site{{}, call.attrs, {}};
    for (const Value& input : call.inputs) site.inputs.push_back(add_tensor(input.tensor()));
    for (const Type& type : types) site.results.push_back(layout_of(type));
    const Rule& rule = *find_rule(*call.op);
    name_ = call.op->name;
    std::vector<Operand> results;
    if (rule.lower) {
      results = lower(rule, site);
    } else if (rule.combine) {
      results = {add_reduction(*this, rule, {site.inputs}, site.inputs[0].layout.shape,
                               call.attr("axes").integers(), site.results[0].shape)};
    } else {
      const Shape operands = axis_range(0, call.inputs.size());
      results = {
          mapped({site.inputs,
                  {{call.op, &call.attrs, types[0].dtype, {operands.begin(), operands.end()}}}},
                 site.results[0].shape)};
    }
    for (int i = 0; i < std::ssize(results); ++i)
      buffers_[results[i].buffer] = {Kind::output, results[i].layout.bytes(), i};
    return done(std::move(results));
  }

  Schedule run(const Tensor& target, const Tensor& source) {
    const Operand from = add_tensor(source);
    add_copy(*this, add_tensor(target), from);
    return done({});
  }

 private:
  Schedule done(std::vector<Operand> outputs) {
    return {std::move(buffers_), std::move(steps_), std::move(outputs)};
  }

  Operand add_tensor(const Tensor& tensor) {
    const Storage& storage = *tensor.storage();
    if (is_host(tensor))
      return add_buffer(tensor.layout(), {Kind::constant, storage.bytes, 0, &storage});
    Layout layout = tensor.layout();
    const int64_t slack = slack_bytes(tensor);
    layout.offset += slack / size_of(layout.dtype);
    return add_buffer(layout, {Kind::input, storage.bytes + slack, input_count_++});
  }

  void set_name(const std::vector<const Node*>& nodes) {
    name_.clear();
    for (const Node* node : nodes) name_ += cat(name_.empty() ? "" : "+", node->op->name);
  }

  Operand mapped(const Chain& chain, const Shape& shape) {
    const Operand result = temporary(
        Layout::dense(chain.dtype(), shape, leading_order(chain.inputs, shape, &Operand::layout)));
    add_map(*this, chain, result);
    return result;
  }

  std::vector<Operand> lower(const Rule& rule, Site& site) {
    if (std::ranges::any_of(site.results, &Layout::size)) return rule.lower(*this, site);
    std::vector<Operand> empty;
    for (const Layout& layout : site.results) empty.push_back(temporary(layout));
    return empty;
  }

  // Elementwise nodes, or a reduction of them.
  void add_chain(const Graph& graph, std::vector<const Node*> nodes, const Node* head) {
    ValueIds registers, results;
    for (const Node* node : nodes) results.push_back(node->result());
    Chain chain;
    const auto read = [&](ValueId id) {
      if (results.contains(id) || registers.contains(id)) return;
      registers.push_back(id);
      chain.inputs.push_back(operand(id));
    };
    for (const Node* node : nodes) std::ranges::for_each(node->inputs, read);
    const ValueId terms = head ? head->inputs[0] : results.back();
    read(terms);
    registers.append(results);
    for (const Node* node : nodes) {
      auto& instruction = chain.instructions.emplace_back(
          Chain::Instruction{node->op, &node->attrs, graph.type(node->result()).dtype, {}});
      for (ValueId id : node->inputs)
        instruction.operands.push_back(std::ranges::find(registers, id) - registers.begin());
    }
    if (head) nodes.push_back(head);
    set_name(nodes);
    const Shape shape = to_shape(graph.type(terms).shape);
    operands_[nodes.back()->result()] =
        head ? add_reduction(*this, *find_rule(*head->op), chain, shape,
                             head->attrs["axes"].integers(),
                             to_shape(graph.type(head->result()).shape))
             : mapped(chain, shape);
  }

  void add_kernel(const Graph& graph, const Group& group) {
    const Node& head = *group.head;
    Site site{{}, head.attrs, {}};
    for (ValueId id : head.inputs) site.inputs.push_back(operand(id));
    for (ValueId id : head.results) site.results.push_back(layout_of(graph.type(id)));
    if (group.bias >= 0) site.bias = operand(group.bias);
    if (group.residual >= 0) site.residual = operand(group.residual);
    site.relu = group.low == 0 && !std::signbit(group.low);

    const size_t first_step = steps_.size();
    name_ = "copy";
    const std::vector<Operand> results = lower(*find_rule(*head.op), site);
    const auto rest =
        group.finish.begin() + site.bias.has_value() + site.residual.has_value() + site.relu;
    std::vector<const Node*> applied = {&head};
    applied.insert(applied.end(), group.finish.begin(), rest);
    set_name(applied);
    if (steps_.size() > first_step) steps_.back().name = name_;
    for (size_t i = 0; i < results.size(); ++i) operands_[applied.back()->results[i]] = results[i];
    if (rest != group.finish.end()) add_chain(graph, {rest, group.finish.end()}, nullptr);
  }

  int input_count_ = 0;
};

}  // namespace

void Lowering::add(Step step) {
  if (!step.call && step.blocks == 0) return;
  step.name = name_;
  steps_.push_back(std::move(step));
}

Operand Lowering::copied(const Operand& source, const Layout& layout) {
  const Operand target = temporary(layout);
  add_copy(*this, target, source);
  return target;
}

Operand Lowering::dense(const Operand& x, const Shape& order) {
  const Layout wanted = Layout::dense(x.layout.dtype, x.layout.shape, order);
  const bool fits = x.layout.has_strides_of(wanted) &&
                    x.layout.offset * size_of(wanted.dtype) % kBufferAlignment == 0;
  if (!fits) return copied(x, wanted);
  return {{wanted.dtype, wanted.shape, wanted.strides, x.layout.offset}, x.buffer};
}

std::optional<int64_t> Lowering::immediate(const Operand& x) const {
  const Storage* storage = buffers_[x.buffer].storage;
  const int size = size_of(x.layout.dtype);
  if (!storage || storage->device != Device() || size > 8 ||
      x.layout.without_repeats().size() != 1 || x.layout.size() == 0)
    return {};
  int64_t word = 0;
  std::memcpy(&word, storage->data + x.layout.offset * size, size);
  return word;
}

Operand Lowering::zeros(DType dtype, const Shape& shape) {
  constexpr double kZero[2] = {};
  static const Tensor& zero = *new Tensor(Tensor::from_host(DType::complex128, {}, kZero));
  return add_buffer({dtype, shape, Shape(shape.size(), 0)},
                    {Kind::constant, sizeof kZero, 0, zero.storage().get()});
}

Registration::Registration(std::initializer_list<std::pair<const Op&, Rule>> rules) {
  for (const auto& [op, rule] : rules) registry().emplace(&op, rule);
}

const Rule* find_rule(const Op& op) {
  const auto found = registry().find(&op);
  return found == registry().end() ? nullptr : &found->second;
}

bool has_rule(const Call& call) {
  const Rule* rule = find_rule(*call.op);
  if (!rule || (rule->accepts && !rule->accepts(call))) return false;
  return !rule->expression || !rule->expression(call.inputs.back().dtype(), call.attrs).empty();
}

int64_t slack_bytes(const Tensor& tensor) {
  const int size = size_of(tensor.dtype());
  return address(tensor.storage()->data) % kBufferAlignment / size * size;
}

Schedule schedule_graph(const Graph& graph, const CompileOptions& options) {
  return Scheduler().run(graph, options);
}
Schedule schedule_call(const Call& call, const Types& results) {
  return Scheduler().run(call, results);
}
Schedule schedule_copy(const Tensor& target, const Tensor& source) {
  return Scheduler().run(target, source);
}

}  // namespace alnico::cuda
