// Writing a few slices into an input's own buffer, as a key/value cache wants.
//
// MPSGraph can only make a new tensor. So the graph gives just the slices and their positions, and
// the host copies them into the shared buffer. It does so last, when the run is known to have
// succeeded, so a failed run changes nothing.
#pragma once

#include "backends/metal/lowering.h"

namespace alnico::metal {

class InPlaceWrites {
 public:
  // Finds the outputs among `graph.overwrites` for which this pays.
  explicit InPlaceWrites(const Graph& graph);

  // The input that becomes an output, or nothing.
  std::optional<int> input_for(int output) const;

  // The values of the graph that the writes need.
  std::vector<ValueId> operands(const Graph& graph) const;
  // From the terms of those, the results that the executable must give for `commit`.
  Terms lower(Lowering& lowering, const Graph& graph, const Terms& operands);
  Tensors allocate_results() const;

  // Waits for all work, raises its errors, and only then writes.
  void commit(std::span<const Tensor> inputs, const Tensors& results) const;

 private:
  struct Write {
    int input;
    int node;         // Its index in the graph.
    Shape view = {};  // As in `SliceWrite`.
  };

  std::map<int, int> inputs_;    // By output.
  std::vector<Write> writes_;    // In the order in which they happen.
  std::vector<Layout> results_;  // The positions and the values of each write.
};

}  // namespace alnico::metal
