// From bodies written as functions to the regions of a node.
#pragma once

#include "ir/graph.h"
#include "ops/control.h"

namespace alnico::ops {

Types types_of(const Values& values);

// For shape rules. The second checks that a region takes `arguments`, and returns what it gives.
void require_types(std::string_view what, const Types& given, const Types& wanted);
Types region_results(const Call& call, size_t region, size_t region_count, const Types& arguments);

// Traces the bodies of one node. A variable that any of them assigns becomes one more result, and
// in a loop one more carried value; one that is only read becomes a capture.
class Tracer {
 public:
  // Literals among the body's first results take the types of `carried`.
  void trace(const Types& arguments, Body body, const Values& carried = {});

  // Gives the literals among each branch's results the types of the other's.
  void unify_results();

  const Values& results(int region) const { return regions_[region].results; }
  void require_results(int count) const;
  // Null if no body assigns to one.
  const Variable* first_assigned() const;

  // Where the assigned variables join the node's operands, the regions' inputs, and the results.
  struct Slots {
    int operand, input, result;
  };

  // The captures follow the call's own operands.
  Values emit(Call call, Slots slots = {});

 private:
  struct Region {
    std::shared_ptr<Graph> graph;
    Values results;
  };

  static void settle(Region& region, const Values& models);
  // Lists what the regions assign, and returns all else that they take from outside.
  Values gather(Variables& assigned);
  static GraphPtr close(const Region& region, const Variables& assigned, const Values& captures,
                        Slots slots, bool is_condition);

  std::vector<Region> regions_;
};

}  // namespace alnico::ops
