// Where operations go. A graph is one builder, and eager dispatch is the other.
#pragma once

#include "ir/op.h"

namespace alnico {

class Builder {
 public:
  // Takes a call that its shape rule has accepted. No input is a literal.
  virtual Values append(Call call, Types results) = 0;

 protected:
  ~Builder() = default;
};

// Validates a call and hands it to a builder: the graph of its traced operands; else the current
// scope, if the call has no tensor operand or involves an unknown size; else eager dispatch.
Values emit(Call call);

// Emits a call in terms of simpler ones: in float32 if it has half-precision operands, and
// otherwise as its decomposition. Fails if there is neither.
Values expand(const Call& call, const Types& results);

// The runtime installs eager dispatch when the library loads.
void set_eager_builder(Builder& builder);
Builder& eager_builder();

// Sets this thread's scope, which may be null, and returns the one before.
Builder* exchange_scope(Builder* builder);
Builder* current_scope();

class Scope {
 public:
  explicit Scope(Builder& builder) : previous_(exchange_scope(&builder)) {}
  Scope(const Scope&) = delete;
  ~Scope() { exchange_scope(previous_); }

 private:
  Builder* previous_;
};

}  // namespace alnico
