#include "passes/stages.h"

#include "ir/builtin.h"
#include "ir/origin.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace alnico {
namespace {

using Nodes = std::vector<const Node*>;

class Splitter {
 public:
  explicit Splitter(const Graph& graph)
      : graph_(graph), pending_(graph.use_counts()), position_(graph.value_count(), -1) {
    for (ValueId id : graph.inputs) position_[id] = length_++;
  }

  std::vector<Stage> split(FunctionRef<bool(const Node&)> interrupts) {
    Nodes invariant, others, run;
    sort_nodes(invariant, others);
    if (!invariant.empty()) add_stage(Stage::Kind::invariant, invariant);
    for (const Node* node : others) {
      if (!node->op->dynamic && !interrupts(*node)) {
        run.push_back(node);
        continue;
      }
      if (!run.empty()) add_stage(Stage::Kind::planned, std::exchange(run, {}));
      add_stage(node->is_control()  ? Stage::Kind::control
                : node->op->dynamic ? Stage::Kind::dynamic
                                    : Stage::Kind::foreign,
                {node});
    }
    add_stage(Stage::Kind::planned, run, true);
    return std::move(stages_);
  }

 private:
  // Work is invariant if it follows from invariant placeholders and gives nothing much larger. A
  // view is free where it is used but copied if it is handed on, so it counts only for such a
  // reader.
  void sort_nodes(Nodes& invariant, Nodes& others) const {
    const std::vector<Node>& nodes = graph_.nodes();
    std::vector<bool> keeps(nodes.size()), varies(nodes.size()),
        is_read_early(graph_.value_count());
    for (size_t i = 0; i < nodes.size(); ++i) {
      const Node& node = nodes[i];
      keeps[i] =
          node.is_constant && (node.inputs.empty() || node.op->view || is_compact(graph_, node));
      varies[i] = node.is(ops::placeholder);
      for (ValueId id : node.inputs) {
        keeps[i] = keeps[i] && keeps[graph_.producer_index(id)];
        varies[i] = varies[i] || varies[graph_.producer_index(id)];
      }
    }
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      if (!is_live(*node, pending_) || node->is(ops::placeholder) || node->is(ops::constant))
        continue;
      const size_t i = &*node - nodes.data();
      const auto is_needed = [&](ValueId id) { return is_read_early[id]; };
      const bool is_early = keeps[i] && ((varies[i] && !node->op->view) ||
                                         std::ranges::any_of(node->results, is_needed));
      (is_early ? invariant : others).push_back(&*node);
      for (ValueId id : node->inputs) is_read_early[id] = is_read_early[id] || is_early;
    }
    std::ranges::reverse(invariant);
    std::ranges::reverse(others);
  }

  void add_stage(Stage::Kind kind, const Nodes& nodes, bool is_last = false) {
    const auto part = std::make_shared<Graph>();
    Stage& stage = stages_.emplace_back(Stage{kind, part, {}, {}});
    Rewriter rewriter(graph_, *part);
    const Scope inside(*part);
    const auto import = [&](ValueId id) -> const Value& {
      if (rewriter[id]) return rewriter[id];
      if (const Tensor* tensor = graph_.constant(id)) return rewriter[id] = part->adopt(*tensor);
      rewriter[id] = part->placeholder(graph_.type(id));
      part->inputs.push_back(rewriter[id].id());
      stage.inputs.push_back(position_[id]);
      return rewriter[id];
    };

    for (const Node* node : nodes) {
      for (ValueId id : node->inputs) {
        import(id);
        --pending_[id];
      }
      const OriginScope from(*node->origin);
      rewriter.define(*node, emit(rewriter.translate(*node)));
    }
    if (is_last) {
      for (ValueId id : graph_.outputs) part->outputs.push_back(import(id).id());
      // Only here can nothing fail after an input has been overwritten.
      for (const auto& [output, input] : graph_.overwrites) {
        import(graph_.inputs[input]);
        part->overwrites[output] = std::ranges::find(stage.inputs, input) - stage.inputs.begin();
      }
      return;
    }
    const bool is_single = kind != Stage::Kind::planned && kind != Stage::Kind::invariant;
    for (const Node* node : nodes) {
      for (ValueId id : node->results) {
        if (pending_[id] == 0 && !is_single) continue;
        if (is_single) stage.results.push_back(graph_.type(id));
        part->outputs.push_back(rewriter[id].id());
        position_[id] = length_++;
      }
    }
  }

  const Graph& graph_;
  std::vector<int> pending_;  // Uses by later stages.
  std::vector<int> position_;
  int length_ = 0;
  std::vector<Stage> stages_;
};

}  // namespace

std::vector<Stage> split_into_stages(const Graph& graph,
                                     FunctionRef<bool(const Node&)> interrupts) {
  return Splitter(graph).split(interrupts);
}

}  // namespace alnico
