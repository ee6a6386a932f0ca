#include "passes/fusion.h"

#include <cmath>

#include "ir/builtin.h"
#include "ops/elementwise.h"
#include "passes/match.h"

namespace alnico {
namespace {

// In place of the index of a group.
constexpr int kNone = -1, kSeveral = -2;

class Grouper {
 public:
  Grouper(const Graph& graph, const FusionRules& rules)
      : graph_(graph),
        rules_(rules),
        uses_(graph.use_counts()),
        groups_(graph.nodes().size()),
        group_of_(graph.nodes().size(), kNone),
        reader_(graph.value_count()) {
    for (const Node& node : graph.nodes()) {
      if (!is_step(node)) continue;
      for (ValueId id : node.inputs) reader_[id] = &node;
    }
  }

  std::vector<Group> run(bool fuse) {
    if (fuse) {
      for (const Node& node : graph_.nodes()) {
        if (is_step(node) && bias_axis(node)) attach_epilogue(node);
      }
    }
    grow_chains(fuse);
    if (fuse && rules_.has_activations) attach_activations();
    std::erase_if(groups_, [](const Group& group) { return !group.head && group.chain.empty(); });
    return std::move(groups_);
  }

 private:
  int index(const Node& node) const { return static_cast<int>(&node - graph_.nodes().data()); }
  bool is_step(const Node& node) const {
    return is_live(node, uses_) && !node.is(ops::constant) && !node.is(ops::placeholder);
  }
  bool is_scalar(ValueId id) const { return product(graph_.type(id).shape) == 1; }

  std::optional<int> bias_axis(const Node& node) const { return rules_.bias_axis(graph_, node); }

  // Extends a product with the bias, residual and clamp that follow it, as far as they come in that
  // order.
  void attach_epilogue(const Node& head) {
    Group group{.head = &head, .chain = {}, .epilogue = {}};
    ValueId value = head.result();
    const Type& type = graph_.type(value);
    // Takes the value's only reader if it is `op` and `accept` takes its other operand.
    const auto take = [&](const Op& op, auto accept) {
      const Node* next = reader_[value];
      if (uses_[value] != 1 || !next || !next->is(op) || group_of_[index(*next)] != kNone ||
          graph_.type(next->result()) != type)
        return;
      const ValueId other = next->inputs[0] == value ? next->inputs[1] : next->inputs[0];
      if (!accept(Match{&graph_, other})) return;
      group.epilogue.push_back(next);
      value = next->result();
    };
    // A bound of NaN would make every result NaN, which a kernel's clamp does not do.
    const auto bound = [](std::optional<float>& limit) {
      return [&limit](Match other) {
        const auto number = other.scalar();
        if (number && !std::isnan(*number)) limit = static_cast<float>(*number);
        return limit.has_value();
      };
    };
    const int axis = normalize_axis(*bias_axis(head), type.rank());
    take(ops::add, [&](Match other) {
      const Dims& shape = other.type().shape;
      const int along = axis - type.rank() + shape.size();
      if (along >= 0 && shape[along] == type.shape[axis] && product(shape) == shape[along])
        group.bias = other.id;
      return group.bias.has_value();
    });
    take(ops::add, [&](Match other) {
      if (other.type() == type) group.residual = other.id;
      return group.residual.has_value();
    });
    take(ops::maximum, bound(group.low));
    take(ops::minimum, bound(group.high));

    const int last = graph_.producer_index(value);
    for (const Node* node : group.nodes()) group_of_[index(*node)] = last;
    groups_[last] = std::move(group);
  }

  // From the end backwards, an elementwise node joins the group of its readers if they share one.
  void grow_chains(bool fuse) {
    std::vector<int> read_by(graph_.value_count(), kNone), registers(groups_.size());
    for (ValueId id : graph_.outputs) read_by[id] = kSeveral;
    for (int i = static_cast<int>(groups_.size()) - 1; i >= 0; --i) {
      const Node& node = graph_.nodes()[i];
      if (!is_step(node)) continue;
      if (group_of_[i] == kNone) {
        const int reader = read_by[node.result()];
        const bool joins = fuse && rules_.is_elementwise(*node.op) && reader >= 0 &&
                           registers[reader] + node.inputs.size() < rules_.max_registers &&
                           can_join(node, reader);
        const int owner = group_of_[i] = joins ? reader : i;
        registers[owner] += node.inputs.size() + !joins;
        if (rules_.is_elementwise(*node.op)) {
          groups_[owner].chain.insert(groups_[owner].chain.begin(), &node);
        } else {
          groups_[owner].head = &node;
        }
      }
      for (ValueId id : node.inputs) {
        const bool has_other_reader = read_by[id] != kNone && read_by[id] != group_of_[i];
        read_by[id] = has_other_reader ? kSeveral : group_of_[i];
      }
    }
  }

  // A smaller node would be computed again for each element that it is broadcast to.
  bool can_join(const Node& node, int owner) const {
    const Node* head = groups_[owner].head;
    if (head && !rules_.is_reduction(*head->op)) return false;
    const ValueId whole = head ? head->inputs[0] : graph_.nodes()[owner].result();
    return graph_.type(node.result()).shape == graph_.type(whole).shape;
  }

  // A chain that reads only one product and scalars becomes that product's activation.
  void attach_activations() {
    for (size_t i = 0; i < groups_.size(); ++i) {
      Group& group = groups_[i];
      if (group.head || group.chain.empty()) continue;
      std::vector<ValueId> reads;
      for (const Node* node : group.chain) {
        for (ValueId id : node->inputs) {
          if (group_of_[graph_.producer_index(id)] != static_cast<int>(i) && !is_scalar(id))
            reads.push_back(id);
        }
      }
      // It must be the only reader of the one value that it reads.
      if (reads.empty() || reads != std::vector(uses_[reads[0]], reads[0])) continue;
      Group& source = groups_[graph_.producer_index(reads[0])];
      if (!source.head || !source.chain.empty() || !bias_axis(*source.head) ||
          graph_.type(reads[0]) != graph_.type(group.chain.back()->result()))
        continue;
      source.chain = std::move(group.chain);
      group = std::exchange(source, {});
    }
  }

  const Graph& graph_;
  const FusionRules& rules_;
  std::vector<int> uses_;
  std::vector<Group> groups_;  // Each at the index of its last node.
  std::vector<int> group_of_;
  std::vector<const Node*> reader_;  // The last node that reads each value.
};

}  // namespace

std::vector<const Node*> Group::nodes() const {
  std::vector<const Node*> all = epilogue;
  all.insert(all.end(), chain.begin(), chain.end());
  if (head) all.push_back(head);
  std::ranges::sort(all);
  return all;
}

std::vector<Group> group_nodes(const Graph& graph, const FusionRules& rules, bool fuse) {
  return Grouper(graph, rules).run(fuse);
}

}  // namespace alnico
