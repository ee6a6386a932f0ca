#include "backends/cpu/schedule.h"

#include <ranges>

#include "backends/cpu/overwriting.h"
#include "core/arrangement.h"
#include "ops/shape.h"
#include "passes/fusion.h"

namespace alnico::cpu {
namespace {

constexpr FusionRules kFusion = {
    .is_elementwise =
        [](const Node& node) {
          const Kernel* kernel = find_kernel(*node.op);
          return kernel && kernel->tile;
        },
    .is_reduction =
        [](const Node& node) {
          const Kernel* kernel = find_kernel(*node.op);
          return kernel && kernel->reducer;
        },
    .bias_axis =
        [](const Graph& graph, const Node& node) {
          const Kernel* kernel = find_kernel(*node.op);
          return kernel && kernel->bias_axis ? kernel->bias_axis(graph.call(node)) : std::nullopt;
        },
    .max_registers = Formula::kMaxRegisters,
    .has_activations = true,
};

// A chain of elementwise nodes, and the values that it reads.
struct Chain {
  Formula formula;
  ValueIds inputs;
};

// `first`, if it is set, becomes the first input.
Chain make_chain(const Graph& graph, const std::vector<const Node*>& nodes, ValueId first) {
  Chain chain;
  ValueIds results;
  for (const Node* node : nodes) results.push_back(node->result());
  const auto read = [&](ValueId id) {
    if (results.contains(id) || chain.inputs.contains(id)) return;
    chain.inputs.push_back(id);
    chain.formula.add_input(graph.type(id).dtype);
  };
  if (first >= 0) read(first);
  for (const Node* node : nodes) std::ranges::for_each(node->inputs, read);

  ValueIds registers = chain.inputs;
  registers.append(results);
  for (const Node* node : nodes) {
    SmallVector<int, Formula::kMaxOperands> operands;
    for (ValueId id : node->inputs)
      operands.push_back(std::ranges::find(registers, id) - registers.begin());
    const TileFunction function =
        find_kernel(*node->op)->tile(graph.type(node->inputs.back()).dtype, node->attrs);
    chain.formula.add_instruction(function, graph.type(node->result()).dtype, operands);
  }
  return chain;
}

std::vector<View> layouts_of(const std::vector<Operand>& operands) {
  std::vector<View> views;
  for (const Operand& operand : operands) views.emplace_back(operand.layout, nullptr);
  return views;
}

class Scheduler final : Placer {
 public:
  explicit Scheduler(const Graph& graph)
      : graph_(graph), replaces_input_(graph.value_count()), reader_(graph.value_count()) {
    for (const Node& node : graph.nodes()) {
      for (ValueId id : node.inputs) reader_[id] = &node;
    }
  }

  Schedule run(bool fuse) {
    start(graph_);
    if (fuse) find_homes();
    for (const auto& [output, input] : graph_.overwrites)
      replaces_input_[graph_.outputs[output]] = true;
    for (const Group& group : group_nodes(graph_, kFusion, fuse)) {
      if (group.head && group.head->op->view) {
        add_view(*group.head);
      } else if (group.head && find_kernel(*group.head->op)->run) {
        add_kernel(group);
      } else {
        add_chain(group);
      }
    }
    schedule_.outputs = finish();
    schedule_.buffers = std::move(buffers_);
    overwrite_inputs(schedule_, graph_.overwrites);
    return std::move(schedule_);
  }

 private:
  Operand copied(const Operand& source, const Layout& layout) override {
    const auto run = [](Views inputs, Views outputs) {
      if (outputs[0].data() != inputs[0].data()) copy(outputs[0], inputs[0]);
    };
    return schedule_.steps
        .emplace_back(Step{{source}, {temporary(layout)}, -1, run, "copy", 0, true})
        .outputs[0];
  }

  // A step that only copies can write in any order. If its result is permuted and then reshaped, as
  // the gradient of a projection into heads is, it takes the order in which that is a view.
  void suit_reshape(Layout& layout, ValueId id) const {
    const Node* permute = reader_[id];
    if (!permute || !permute->is(ops::permute_dims)) return;
    const Node* next = reader_[permute->result()];
    if (next && next->is(ops::reshape))
      layout = Layout::dense(layout.dtype, layout.shape, permute->attrs["axes"].integers());
  }

  // A part of a concatenation of channels can be written straight to its place in the outermost
  // one. Only another concatenation may have further readers, since those must then step over gaps.
  void find_homes() {
    const std::vector<int> uses = graph_.use_counts();
    for (const Node& node : graph_.nodes() | std::views::reverse) {
      if (!node.is(ops::concat) || !is_live(node, uses) || node.attrs["axis"].integer() != 1)
        continue;
      Home home = homes_.try_emplace(node.result(), Home{node.result(), 0}).first->second;
      for (ValueId id : node.inputs) {
        if (uses[id] == 1 || graph_.producer(id).is(ops::concat)) homes_.emplace(id, home);
        home.start += graph_.type(id).shape[1].value();
      }
    }
  }

  // The place of a group's result in a concatenation, if it is to go there.
  std::optional<Operand> place_in_whole(const Group& group, const Layout& result) {
    const auto home = homes_.find(group.nodes().back()->result());
    if (home == homes_.end() || !group.head || result.size() == 0) return {};
    Operand& whole = operands_[home->second.whole];
    const bool can_start = find_kernel(*group.head->op)->writes_slices && group.residual < 0;
    if (!can_start && (whole.buffer < 0 || !group.head->is(ops::concat))) return {};
    if (whole.buffer < 0) {
      const Shape shape = to_shape(graph_.type(home->second.whole).shape);
      whole = temporary(Layout::dense(result.dtype, shape, channels_last(shape.size())));
    }
    return Operand{whole.layout.sliced(1, home->second.start, result.shape[1]), whole.buffer};
  }

  // Elementwise nodes, or a reduction of them.
  void add_chain(const Group& group) {
    const Node* head = group.head;
    const ValueId terms = head ? head->inputs[0] : group.chain.back()->result();
    const Chain chain = make_chain(graph_, group.chain, group.chain.empty() ? terms : -1);
    Step step;
    for (ValueId id : chain.inputs) step.inputs.push_back(operand(id));
    const Shape shape = to_shape(graph_.type(terms).shape);
    const bool is_update = !head && replaces_input_[terms];
    const Shape order = is_update ? axis_range(0, shape.size())
                                  : leading_order(step.inputs, shape, &Operand::layout);
    const Formula& formula = chain.formula;
    step.flops = 1.0 * element_count(shape) * group.nodes().size();
    if (!head) {
      step.is_pointwise = true;
      for (Operand& input : step.inputs) {
        if (!Sources::transposes(input.layout, shape, order)) continue;
        // That would allocate, which an update must not.
        if (is_update) input = row_major_copy(input);
        step.is_pointwise = is_update;
      }

      step.run = [formula](Views inputs, Views outputs) { map(formula, inputs, outputs[0]); };
      return add_step(group, std::move(step), {Layout::dense(formula.dtype(), shape, order)});
    }
    step.run = [formula, shape, reducer = find_kernel(*head->op)->reducer(formula.dtype()),
                axes = head->attrs["axes"].integers()](Views inputs, Views outputs) {
      reduce(reducer, formula, inputs, shape, axes, outputs[0]);
    };
    const Shape result = to_shape(graph_.type(head->result()).shape);
    add_step(group, std::move(step),
             {Layout::dense(formula.dtype(), result, reduced_order(order, head->attrs))});
  }

  // The step's inputs are the kernel's, the bias, the residual, and then those of the activation.
  void add_kernel(const Group& group) {
    const Node& head = *group.head;
    const Kernel& kernel = *find_kernel(*head.op);
    Step step;
    for (ValueId id : head.inputs) step.inputs.push_back(operand(id));
    const std::vector<View> views = layouts_of(step.inputs);
    std::vector<Layout> results;
    for (ValueId id : head.results)
      results.push_back(kernel.result_layout(views, head.attrs, graph_.type(id)));
    if (head.is(ops::interleave)) suit_reshape(results[0], head.result());
    if (kernel.flops) step.flops = kernel.flops(views, head.attrs) * results[0].size();

    if (kernel.updates_in_place && step.inputs[0].layout == results[0]) step.overwrites = 0;
    if (kernel.checkpoint && step.overwrites == 0)
      step.checkpoint = [&](Views inputs) { return kernel.checkpoint(inputs, head.attrs); };

    const bool has_bias = group.bias >= 0, has_residual = group.residual >= 0;
    if (has_bias) {
      const Operand& bias = operand(group.bias);
      step.inputs.push_back(bias.layout.is_contiguous() ? bias : row_major_copy(bias));
    }
    if (has_residual) {
      const Operand& residual = operand(group.residual);
      step.overwrites = static_cast<int>(step.inputs.size());
      step.inputs.push_back(
          residual.layout.has_strides_of(results[0]) ? residual : copied(residual, results[0]));
    }
    std::optional<Formula> activation;
    if (!group.chain.empty()) {
      const Chain chain = make_chain(
          graph_, group.chain, (group.finish.empty() ? &head : group.finish.back())->result());
      activation = chain.formula;
      for (int i = 1; i < chain.inputs.size(); ++i) step.inputs.push_back(operand(chain.inputs[i]));
    }

    step.run = [&kernel, &head, has_bias, has_residual, activation, low = group.low,
                high = group.high](Views inputs, Views outputs) {
      const View* extra = inputs.data() + head.inputs.size();
      Epilogue epilogue{{nullptr, nullptr, low, high}};
      if (has_bias) epilogue.finish.bias = (extra++)->data<float>();
      if (has_residual) epilogue.finish.residual = (extra++)->data<float>();
      std::optional<Sources> scalars;
      if (activation) {
        SmallVector<View, 4> sources = {outputs[0]};
        sources.append({extra, inputs.data() + inputs.size()});
        epilogue.activation = &*activation;
        epilogue.scalars = &scalars.emplace(sources, outputs[0].shape, outputs[0].memory_order());
      }
      kernel.run({inputs.first(head.inputs.size()), outputs, head.attrs, epilogue});
    };
    add_step(group, std::move(step), results);
  }

  void add_step(const Group& group, Step step, const std::vector<Layout>& results) {
    const std::vector<const Node*> nodes = group.nodes();
    for (const Node* node : nodes) {
      const Kernel& kernel = *find_kernel(*node->op);
      step.name += cat(step.name.empty() ? "" : "+", node->op->label);
      if (const char* method = kernel.method ? kernel.method(node->attrs) : nullptr)
        step.name += cat("[", method, "]");
    }
    const std::optional<Operand> place = place_in_whole(group, results[0]);
    for (size_t i = 0; i < results.size(); ++i)
      step.outputs.push_back(operands_[nodes.back()->results[i]] =
                                 place ? *place : temporary(results[i]));
    if (std::ranges::any_of(results, &Layout::size) &&
        !(place && group.head->is(ops::concat) && is_assembled(step)))
      schedule_.steps.push_back(std::move(step));
  }

  // Whether a concatenation finds all its parts in place.
  static bool is_assembled(const Step& step) {
    const auto& [whole, buffer] = step.outputs[0];
    int64_t offset = whole.offset;
    for (const Operand& part : step.inputs) {
      if (part.buffer != buffer || part.layout.offset != offset) return false;
      offset += part.layout.shape[1];
    }
    return true;
  }

  struct Home {
    ValueId whole;
    int64_t start;  // The first channel.
  };

  const Graph& graph_;
  std::unordered_map<ValueId, Home> homes_;
  std::vector<bool> replaces_input_;
  std::vector<const Node*> reader_;  // The last node that reads each value.
  Schedule schedule_;
};

}  // namespace

Schedule make_schedule(const Graph& graph, bool fuse) { return Scheduler(graph).run(fuse); }

}  // namespace alnico::cpu
