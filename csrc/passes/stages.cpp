#include "passes/stages.h"

#include "ir/builtin.h"
#include "passes/rewriter.h"

namespace alnico {
namespace {

class Splitter {
 public:
  explicit Splitter(const Graph& graph)
      : graph_(graph), pending_(graph.use_counts()), position_(graph.value_count(), -1) {
    for (ValueId id : graph.inputs) position_[id] = length_++;
  }

  std::vector<Stage> split() {
    std::vector<const Node*> run;
    for (const Node& node : graph_.nodes()) {
      if (!is_live(node, pending_) || node.is(ops::placeholder) || node.is(ops::constant)) continue;
      if (node.op->dynamic) {
        if (!run.empty()) add_stage(std::exchange(run, {}), false);
        add_stage({&node}, false);
      } else {
        run.push_back(&node);
      }
    }
    add_stage(run, true);
    return std::move(stages_);
  }

 private:
  void add_stage(const std::vector<const Node*>& nodes, bool is_last) {
    const auto part = std::make_shared<Graph>();
    Stage& stage = stages_.emplace_back(Stage{part, {}, {}});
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
      rewriter.define(*node, emit(rewriter.translate(*node)));
    }
    if (is_last) {
      for (ValueId id : graph_.outputs) part->outputs.push_back(import(id).id());
      return;
    }
    for (const Node* node : nodes) {
      for (ValueId id : node->results) {
        if (pending_[id] == 0 && !node->op->dynamic) continue;
        if (node->op->dynamic) stage.dynamic_results.push_back(graph_.type(id));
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

std::vector<Stage> split_into_stages(const Graph& graph) { return Splitter(graph).split(); }

}  // namespace alnico
