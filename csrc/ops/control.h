// Branches and loops inside a graph.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// Each region's inputs end with the node's captures, which end the node's operands.

// predicate, captures...; regions: if true, if false.
extern const Op cond;
// carried..., captures...; regions: the condition and the body, which both take all of those.
extern const Op while_loop;
// [count], carried..., sequences..., captures...; count, carried, sequences, reverse.
//
// The body takes the index, the carried values, and that slice of each sequence. It gives the next
// carried values, and then any others, which are stacked by index. The count is an operand only if
// the attribute is None, and then there are no sequences and nothing is stacked.
extern const Op for_loop;

// The next two serve imported models, in which sizes may depend on the path taken. Such a size is a
// new symbol. They have no gradients.

// Like `cond`, but the branches need agree only in their types and ranks.
extern const Op dynamic_cond;
// carried..., captures...; carried. Repeats while the first carried value, a bool, is true.
//
// The body gives the next carried values, and then any others, which are stacked. A carried value
// may change along the axes for which the body's input has a symbol of its own.
extern const Op dynamic_loop;

// x; condition, message. It gives x, and fails for sizes that make the condition 0. An importer
// that has to choose a branch in advance leaves this behind.
extern const Op assume;

// The types of a `dynamic_cond` with these branches.
Types merged_results(const Graph& if_true, const Graph& if_false);

// How a call of `for_loop` divides its operands.
struct LoopOperands {
  int carried, sequences, captures;  // Where each part starts.

  explicit LoopOperands(const Attrs& attrs)
      : carried(attrs["count"].is_none()),
        sequences(carried + static_cast<int>(attrs["carried"].integer())),
        captures(sequences + static_cast<int>(attrs["sequences"].integer())) {}
  int carried_count() const { return sequences - carried; }
};

// These trace each body once, and emit the node. A body may use values from around it, and may read
// and assign variables. Carried values keep their types and shapes.

using Body = FunctionRef<Values(const Values& arguments)>;

// With `dynamic`, the results' shapes may differ.
Values branch(const Value& predicate, FunctionRef<Values()> if_true, FunctionRef<Values()> if_false,
              bool dynamic = false);
// Emits a `dynamic_loop`. It traces `body` again each time that it finds a size which changes.
Values loop_dynamic(Body body, const Values& initial);
// `condition` gives one bool.
Values loop_while(Body condition, Body body, const Values& initial);
// `body` takes an index from range(start, stop, step), and then the carried values.
Values loop_for(const Value& start, const Value& stop, const Value& step, Body body,
                const Values& initial);
// `body` takes the carried values, and then a slice of each sequence along axis 0. It gives the
// next carried values, and then any others. The loop gives the last of those, and these stacked.
Values loop_over(Body body, const Values& initial, const Values& sequences, bool reverse = false);

}  // namespace alnico::ops
