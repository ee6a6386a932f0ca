// Grouping a graph's nodes into the steps of a program.
#pragma once

#include "ir/graph.h"

namespace alnico {

// Nodes that run as one step. It takes one of three forms:
//   a chain alone, of elementwise nodes;
//   a chain and then a head, which reduces it;
//   a head, then its epilogue, then a chain that uses only that result and scalars.
struct Group {
  const Node* head = nullptr;
  std::vector<const Node*> chain;

  // A node for each of the four that is set: two additions, a maximum and a minimum.
  std::vector<const Node*> epilogue;
  std::optional<ValueId> bias = {}, residual = {};
  std::optional<float> low = {}, high = {};

  // All of them, in the graph's order. The last one's results are the group's.
  std::vector<const Node*> nodes() const;
};

// What a back end can fuse.
struct FusionRules {
  bool (*is_elementwise)(const Op&);
  bool (*is_reduction)(const Op&);
  // If a product takes a bias, a residual and a clamp: the axis along which the bias varies.
  std::optional<int> (*bias_axis)(const Graph&, const Node&);
  // Whether a kernel's result, with its channels innermost, may be a slice of a wider one's
  // channels. Null if none may.
  bool (*writes_slices)(const Op&);
  int max_registers;     // The most operands and results in a chain.
  bool has_activations;  // Whether a chain can follow such a product.
};

// The groups of all live nodes but constants and placeholders, in an order in which they can run.
// Unless `fuse` is set, each has one node.
std::vector<Group> group_nodes(const Graph& graph, const FusionRules& rules, bool fuse);

}  // namespace alnico
