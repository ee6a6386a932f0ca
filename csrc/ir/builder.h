// Where operations go. A graph is one builder, and eager dispatch is the other.
#pragma once

#include "ir/op.h"

namespace alnico {

class Builder {
 public:
  // Takes a call that its shape rule has accepted. No input is a literal.
  virtual Values append(Call call, Types results) = 0;

  // Takes a call of shorthand.
  virtual Values spell_out(const Call& call) { return call.op->decompose(call); }
  // What a variable holds at this point.
  virtual Value read(const std::shared_ptr<Variable>& variable) = 0;
  // Stores a value of the variable's type, and returns one that stands for the assignment.
  virtual Value assign(const std::shared_ptr<Variable>& variable, const Value& value) = 0;
  // Whether it is the body of a branch or loop, and so takes the values of other graphs too.
  virtual bool is_region() const;  // The key function, as in `Error`.

 protected:
  ~Builder() = default;
};

// The builder for work on these operands: the graph of a traced one, unless the current scope is a
// region; else that scope, if none is a tensor, or one is a variable or an unknown size; else a
// variable's home; else eager dispatch.
Builder& builder_for(const Values& operands, const Attrs& attrs = {});

// Validates a call and hands it to its builder.
Values emit(Call call);

// What a variable holds here, and any other value as it is.
Value resolve(const Value& value);
// Assigns to a variable here. A literal takes its type.
Value assign(const std::shared_ptr<Variable>& variable, const Value& value);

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
