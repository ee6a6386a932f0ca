// Adding up the gradients of lookups at the cost of what they read, and not of what they read from.
#pragma once

#include "ir/graph.h"

namespace alnico {

// The cotangent of one value, as a sum that is not yet formed. A lookup's term is zero but for a
// few elements, so all such terms are scattered into one buffer when the total is needed.
class Cotangent {
 public:
  explicit operator bool() const { return dense_ || !patches_.empty() || !views_.empty(); }

  // Adds a term of the value's own type.
  void add(const Value& term);
  // Adds the term that a call gives its first operand, which is `term`, if the call is a lookup.
  bool add_lookup(const Backward& call, const Value& term);
  // Whether a call only rearranges its operand, so that `add_through` can pass this on unformed.
  bool can_pass(const Op& op) const;
  void add_through(const Call& call, Cotangent of_result);

  // Forms the sum, which is null if there is no term.
  const Value& total(const Type& type);

 private:
  // Values to add at `indices` along an axis: whole slices if those are a vector.
  struct Patch {
    int axis;
    Value indices, values;
    Value term;  // The same as a whole tensor, for when there is nothing else.
  };
  struct View;

  Value added_to(Value total) const;

  Value dense_;
  std::vector<Patch> patches_;
  std::vector<View> views_;
  int depth_ = 0;  // Of views within views.
};

struct Cotangent::View {
  Call call;
  Cotangent of_result;
};

}  // namespace alnico
