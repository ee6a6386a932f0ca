// Grouping a graph's nodes into the steps of a program.
#pragma once

#include "backends/cpu/simd/table.h"
#include "ir/graph.h"

namespace alnico::cpu {

// Nodes that run as one step. It takes one of three forms:
//   a chain alone, of elementwise nodes;
//   a chain and then a head, which reduces it;
//   a head, then what `finish` covers, then a chain that uses only that result and scalars.
struct Group {
  const Node* head = nullptr;
  std::vector<const Node*> chain;

  std::vector<const Node*> finish;
  ValueId bias = -1, residual = -1;
  float low = Finish().low, high = Finish().high;

  // All of them, in the graph's order. The last one's results are the group's.
  std::vector<const Node*> nodes() const;
};

// The groups of all live nodes but constants and placeholders, in an order in which they can run.
// Unless `fuse` is set, each has one node.
std::vector<Group> group_nodes(const Graph& graph, bool fuse);

}  // namespace alnico::cpu
