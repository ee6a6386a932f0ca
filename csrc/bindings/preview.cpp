// The elements of traced tensors, in a trace that is made for one call and so knows its inputs.
#include "bindings/preview.h"

#include <set>

#include "bindings/tensor.h"
#include "ops/gradient.h"
#include "passes/rewriter.h"

namespace alnico::python {
namespace {

// Runs the nodes eagerly, when a value is first asked for.
class Preview {
 public:
  explicit Preview(const Graph& graph) : graph_(graph), outer_(std::exchange(innermost, this)) {}
  Preview(const Preview&) = delete;
  ~Preview() { innermost = outer_; }

  static Preview* of(const Value& value) {
    Preview* preview = innermost;
    while (preview && &preview->graph_ != value.graph().get()) preview = preview->outer_;
    return preview;
  }

  void set(ValueId id, Value value) {
    known_.resize(graph_.value_count());
    known_[id] = std::move(value);
  }

  Tensor evaluate(ValueId wanted) {
    for (const Graph::State& state : graph_.states()) set(state.initial, state.variable->read());
    known_.resize(graph_.value_count());
    Rewriter rewriter(graph_, eager_builder());
    for (const Node& node : graph_.nodes()) {
      Values results;
      for (ValueId id : node.results) results.push_back(known_[id]);
      if (!results.empty() && results[0]) rewriter.define(node, results);
    }
    const Tensor result = rewriter.run({wanted})[0].tensor();
    for (ValueId id = 0; id < graph_.value_count(); ++id) known_[id] = rewriter[id];
    return result;
  }

  void add_source(ValueId id) { sources_.insert(id); }

  bool has_derivative(ValueId wanted) const {
    std::vector<bool> is_reached(wanted + 1);
    is_reached[wanted] = true;
    for (ValueId id = wanted; id >= 0; --id) {
      if (!is_reached[id] || !is_kind(graph_.type(id).dtype, kInexact)) continue;
      if (sources_.contains(id)) return true;
      if (graph_.producer(id).is(ops::stop_gradient)) continue;
      for (ValueId input : graph_.producer(id).inputs) is_reached[input] = true;
    }
    return false;
  }

 private:
  static inline thread_local Preview* innermost = nullptr;

  const Graph& graph_;
  Preview* outer_;
  std::vector<Value> known_;
  std::set<ValueId> sources_;  // What is being differentiated by.
};

}  // namespace

Tensor previewed(const Value& value) {
  Preview* preview = Preview::of(value);
  return preview ? preview->evaluate(value.id()) : Tensor();
}

bool has_derivative(const Value& value) {
  auto* graph = dynamic_cast<Graph*>(current_scope());
  const Value traced = value.variable() && graph ? graph->read(value.variable()) : value;
  const Preview* preview = Preview::of(traced);
  return preview && preview->has_derivative(traced.id());
}

void bind_preview(py::module_& module) {
  module.def("previewing", [](const Graph& graph, const py::sequence& placeholders,
                              const py::sequence& tensors, py::handle body) {
    Preview preview(graph);
    for (size_t i = 0; i < placeholders.size(); ++i) {
      preview.set(value_of(py::object(placeholders[i])).id(), value_of(py::object(tensors[i])));
    }
    return body();
  });
  module.def("mark_source", [](py::handle x) {
    if (Preview* preview = Preview::of(value_of(x))) preview->add_source(value_of(x).id());
  });
}

}  // namespace alnico::python
