// Simplifying calls one by one, as they are emitted into a graph.
#pragma once

#include "ir/graph.h"

namespace alnico {

class Simplifier {
 public:
  // Puts a call in its cheapest form. `emit` gets it unless its results already exist.
  Values operator()(Call call, FunctionRef<Values(Call)> emit);

 private:
  struct Hash {
    size_t operator()(const Call& call) const;
  };
  struct Same {
    bool operator()(const Call& a, const Call& b) const;
  };
  std::unordered_map<Call, Values, Hash, Same> emitted_;
};

}  // namespace alnico
