// The graph IR: pure nodes in an order in which they can run.
#pragma once

#include <climits>
#include <map>

#include "ir/builder.h"
#include "ir/variable.h"

namespace alnico {

struct Origin;
using ValueIds = SmallVector<ValueId, 4>;

struct Node {
  const Op* op;
  ValueIds inputs;
  Attrs attrs;
  Regions regions;
  ValueIds results;
  // The results of dynamic nodes whose sizes appear among the attributes.
  ValueIds size_sources;
  // Whether the results follow from constants and invariant placeholders alone.
  bool is_constant;
  const Origin* origin = nullptr;  // The graph sets it.

  bool is(const Op& other) const { return op == &other; }
  ValueId result() const { return results[0]; }
  // A branch or a loop, which the runtime drives.
  bool is_control() const { return !regions.empty() && !op->decompose; }
  // Visits the unknown sizes that its attributes and regions take from outside.
  void for_each_symbol(FunctionRef<void(const Dim&)> visit) const;
};

// Nodes are only ever appended, so passes build a new graph. Create one with std::make_shared.
class Graph final : public Builder, public std::enable_shared_from_this<Graph> {
 public:
  enum class Kind {
    plain,  // Variables read as they were before the run, which makes the assignments it needs.
    sequential,  // Reads see earlier assignments, and a run makes them all.
    region,      // The same, and values of other graphs are captured.
  };

  // How the graph uses a variable.
  struct State {
    std::shared_ptr<Variable> variable;
    ValueId initial;  // A placeholder.
    std::vector<ValueId> assignments;
  };

  explicit Graph(Kind kind = Kind::plain)
      : kind_(kind), in_order_from_(kind == Kind::plain ? INT_MAX : 0) {}

  Kind kind() const { return kind_; }
  bool is_region() const override { return kind_ == Kind::region; }

  // Makes room for as many nodes as another graph has.
  void reserve_like(const Graph& other);

  Value placeholder(const Type& type, std::string name = {});
  // The same value in this graph. A tensor becomes a constant that holds a snapshot of it.
  Value adopt(const Value& value);
  Values append(Call call, Types results) override;

  Value read(const std::shared_ptr<Variable>& variable) override;
  Value assign(const std::shared_ptr<Variable>& variable, const Value& value) override;
  // Runs `body` as a sequential graph would. In a plain one, its results then need its assignments.
  Values in_order(FunctionRef<Values()> body);
  // Makes an entry if there is none.
  const State& state(const std::shared_ptr<Variable>& variable);
  const std::vector<State>& states() const { return states_; }
  // The values of other graphs that a region has adopted.
  const std::vector<Value>& captures() const { return captures_; }
  // Lets go of variables and captures, once the signature stands for them.
  void close();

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
  // For an output: the input whose memory it may take. That one is not needed after a run.
  std::map<int, int> overwrites;

 private:
  struct ValueInfo {
    Type type;
    int node;
  };

  ValueId add_constant(const Tensor& tensor);
  ValueId capture(const Value& outer);
  const Node& add_node(Node node, Types results);

  Kind kind_;
  ValueId in_order_from_;  // Reads see the assignments from this one on.
  std::vector<Node> nodes_;
  std::vector<ValueInfo> values_;
  std::unordered_map<size_t, ValueId> constants_;  // By fingerprint, to share equal ones.
  std::unordered_map<Dim, ValueId, DimHash> size_sources_;
  std::vector<State> states_;
  std::unordered_map<const Variable*, int> state_index_;
  std::vector<Value> captures_;
  std::map<std::pair<const Graph*, ValueId>, ValueId> captured_as_;
};

using GraphPtr = std::shared_ptr<const Graph>;

// Whether any result of a node is used.
bool is_live(const Node& node, const std::vector<int>& use_counts);

}  // namespace alnico
