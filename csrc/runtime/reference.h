// Tensors as a program sees them: things that can be written to, through any of their views.
#pragma once

#include "ir/graph.h"
#include "ops/subscript.h"

namespace alnico {

// An eager reference writes to memory. Graphs are pure, so a traced one records its base and the
// views that lead from it: a write gives the base a new value, and its other views then follow.
class Reference {
 public:
  explicit Reference(Value value);

  // The present value.
  const Value& value() const {
    if (trace_) refresh();
    return value_;
  }
  // The value before any write, which is what a graph is fed through.
  const Value& original() const;
  bool was_written() const;
  // Whether it views what a variable held, or in a body something from outside, and never changes.
  bool is_snapshot() const;

  // A reference to the result of an operation on `value()`, which may be a view of it.
  Reference derive(Value result) const;
  bool shares_base(const Reference& other) const;

  // Call this before a write, or before taking the view to be written. An eager tensor that was
  // computed during the present trace, and that nothing else views, joins the graph.
  void prepare_write();
  // Overwrites the elements as NumPy's assignment does, as if `source` was copied first.
  void assign(const Value& source);
  // Writes to the elements that a key's arrays select from this view.
  void assign(const ops::Selection& selection, const Value& source);
  // An in-place operator. Its result must have this shape, and a type of no higher family.
  void update(const Op& op, const Value& operand);
  // Whether both are the same view of the same base, so that assigning one to the other is idle.
  bool same_view(const Reference& other) const;

 private:
  struct Trace;

  void refresh() const;

  mutable Value value_;
  std::shared_ptr<Trace> trace_;
  const Builder* birthplace_ = nullptr;  // The scope in which an eager result was computed.
};

}  // namespace alnico
