// Batching, which is `vmap`: from a graph for one item to the operations for all items at once.
#pragma once

#include "passes/regions.h"

namespace alnico {

// Applies `body` to the items along axis 0 of `operands`, of which there are `size`. A result gains
// that axis only if it may depend on them.
Values map_over(ops::Body body, const Values& operands, const Dim& size);

// Values, of which those that are mapped have one item for each position along axis 0. The others
// are the same for all items.
struct Batch {
  Values values;
  Flags is_mapped;
  Dim size;

  Dims item_shape(int i) const { return values[i].shape().slice(is_mapped[i], values[i].rank()); }
  // Value i with the axis of items, even if it is not mapped.
  Value mapped(int i) const;
  Values all_mapped() const;
  // The values, of which the chosen ones have that axis. They include all that are mapped.
  Values mapped_as(const Flags& chosen) const;

  Batch slice(int first, int last) const {
    return {values.slice(first, last), flags_between(is_mapped, first, last), size};
  }
  void append(const Batch& other) {
    values.append(other.values);
    is_mapped.append(other.is_mapped);
  }
};

inline Batch mapped_batch(const Values& values, const Dim& size) {
  return {values, Flags(values.size(), true), size};
}

// Emits a graph's work for all items.
Batch batch_graph(const Graph& graph, const Batch& inputs);

// In the rest, `call` is on the batch's values, with the attributes and regions for one item.

// batch_rules.cpp. The results are all mapped, and there are none if no rule takes the call.
Values apply_batching_rule(const Call& call, const Batch& operands);
// batch_control.cpp
Batch batch_control(const Call& call, const Batch& operands);

}  // namespace alnico
