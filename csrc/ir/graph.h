// The graph IR: pure nodes in an order in which they can run.
#pragma once

#include "ir/builder.h"

namespace alnico {

using ValueIds = SmallVector<ValueId, 4>;

struct Node {
  const Op* op;
  ValueIds inputs;
  Attrs attrs;
  Regions regions;
  ValueIds results;
  // The results of dynamic nodes whose sizes appear among the attributes.
  ValueIds size_sources;
  // Whether the results follow from constants alone.
  bool is_constant;

  bool is(const Op& other) const { return op == &other; }
  ValueId result() const { return results[0]; }
};

// Nodes are only ever appended, so passes build a new graph. Create one with std::make_shared.
class Graph final : public Builder, public std::enable_shared_from_this<Graph> {
 public:
  Value placeholder(const Type& type, std::string name = {});
  // The same value in this graph. A tensor becomes a constant that holds a snapshot of it.
  Value adopt(const Value& value);
  Values append(Call call, Types results) override;

  const std::vector<Node>& nodes() const { return nodes_; }
  int value_count() const { return static_cast<int>(values_.size()); }
  const Type& type(ValueId id) const { return values_[id].type; }
  int producer_index(ValueId id) const { return values_[id].node; }
  const Node& producer(ValueId id) const { return nodes_[producer_index(id)]; }
  // The tensor of a constant node, and otherwise null.
  const Tensor* constant(ValueId id) const;
  // The name of a placeholder, and otherwise empty.
  std::string name(ValueId id) const;

  // A node as a call on this graph's values, for inspection.
  Call call(const Node& node) const;

  // How often the outputs, and the nodes that they need, use each value.
  std::vector<int> use_counts() const;
  // The same for other outputs. The nodes behind the values that are `given` are not needed.
  std::vector<int> use_counts(const std::vector<ValueId>& wanted,
                              FunctionRef<bool(ValueId)> given) const;

  // The signature. The inputs are placeholders.
  std::vector<ValueId> inputs, outputs;

 private:
  struct ValueInfo {
    Type type;
    int node;
  };

  ValueId add_constant(const Tensor& tensor);
  const Node& add_node(Node node, Types results);

  std::vector<Node> nodes_;
  std::vector<ValueInfo> values_;
  std::unordered_map<size_t, ValueId> constants_;  // By fingerprint, to share equal ones.
  std::unordered_map<Dim, ValueId, DimHash> size_sources_;
};

using GraphPtr = std::shared_ptr<const Graph>;

// Whether any result of a node is used.
bool is_live(const Node& node, const std::vector<int>& use_counts);

}  // namespace alnico
