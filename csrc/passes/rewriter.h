// Replaying a graph into a builder. Every pass, inlining and specialisation is one such replay.
#pragma once

#include "ir/graph.h"

namespace alnico {

class Rewriter;

// Emits what replaces a node's results, or returns nothing to keep the node.
using RewriteRule = FunctionRef<Values(Rewriter&, const Node&)>;

class Rewriter {
 public:
  Rewriter(const Graph& source, Builder& target, Bindings sizes = {});

  const Graph& source() const { return source_; }
  // How often the source uses a value. Set while `run` runs.
  int uses(ValueId id) const { return uses_[id]; }

  // What a source value has become; null until its node is replayed.
  Value& operator[](ValueId id) { return values_[id]; }
  // A node as a call on what its inputs and sizes have become.
  Call translate(const Node& node);
  // Records what a node's results have become.
  void define(const Node& node, const Values& results);

  // Replays the nodes that `wanted` needs, and whose results are not yet set.
  Values run(const std::vector<ValueId>& wanted, RewriteRule rule);
  Values run(const std::vector<ValueId>& wanted);

 private:
  const Graph& source_;
  Builder& target_;
  Bindings sizes_;
  std::vector<Value> values_;
  std::vector<int> uses_;
};

// The node in terms of simpler ones; see `expand` in ir/builder.h.
Values expand(Rewriter& rewriter, const Node& node);

// The value as a node of the graph being written. Operations on a bare tensor would run at once.
Value as_node(const Value& value);

// A graph with the same signature, in which `rule` has seen every live node.
GraphPtr rewrite(const Graph& source, RewriteRule rule, Bindings sizes = {});

// The same graph, with other sizes in place of some symbols.
GraphPtr substitute(const Graph& source, Bindings sizes);

// Applies a graph to inputs: a graph inlines it, and eager dispatch runs it node by node.
Values replay(const Graph& graph, const Values& inputs, Builder& target, Bindings sizes);

}  // namespace alnico
