// What follows from the variables that an executable only reads, such as their packed forms.
#pragma once

#include <optional>

#include "ir/function.h"

namespace alnico {

// Executables that read the same variables, as the traces of one function do, hold equal tensors
// once between them. When one finds that the variables have changed, all let go of the old tensors.
class Prepared {
 public:
  explicit Prepared(const Function& function);
  Prepared(const Prepared&) = delete;
  ~Prepared();

  // Calls `compute` unless it has the tensors for this `Transaction::version`.
  Tensors get(uint64_t version, FunctionRef<Tensors()> compute);

 private:
  size_t family_ = 0;  // A hash of the variables' addresses.
  Tensors tensors_;
  std::optional<uint64_t> version_;
};

}  // namespace alnico
