// What the transforms of branches, loops and other nodes with regions share.
#pragma once

#include "ops/tracer.h"

namespace alnico {

// A flag for each of some values.
using Flags = SmallVector<bool, 4>;

// In place of `slice`, whose braces would take the two pointers for flags.
inline Flags flags_between(const Flags& flags, int first, int last) {
  return Flags(flags.begin() + first, flags.begin() + last);
}

Flags are_present(const Values& values);
Values without_nulls(const Values& values);
// Replaces each value that is not null with the next of `source`.
Values refill(Values slots, const Value*& source);

// One list after another.
template <class List, class... Others>
List chained(List first, const Others&... others) {
  (first.append(others), ...);
  return first;
}

// A graph of its own for a body that uses nothing but its arguments.
GraphPtr make_region(const Types& arguments, ops::Body body);
// Emits a region's nodes here.
Values inline_region(const Graph& region, const Values& arguments);

// Whether all sizes are known, as a decomposition may require.
bool has_known_sizes(const Call& call);

// What spreads from operands to results. Tangents stop at integers and at `stop_gradient`.
enum class Influence { values, tangents };

// The outputs of a region that some of its inputs may affect.
Flags affected_outputs(const Graph& region, const Flags& inputs, Influence influence);
// The same for a loop's body, after as many steps as it takes. It adds to `inputs` the carried
// values that become affected, which are `count` from `first` on.
Flags affected_in_loop(const Graph& body, Flags& inputs, int first, int count, Influence influence);

// A `for_loop` with the steps of `loop`. The body takes the index, the carried values and the
// slices.
Values loop_like(const Call& loop, const Values& carried, const Values& sequences, ops::Body body);

}  // namespace alnico
