// A size taken apart, for storing it.
#pragma once

#include "ir/dim.h"

namespace alnico {

struct DimTerm {
  int64_t coefficient;
  std::vector<Dim> factors;  // Each is a symbol or a DimFunction.
};

// The terms whose sum it is.
std::vector<DimTerm> terms_of(const Dim& dim);

struct DimFunction {
  enum class Kind { floor_div, min, max, broadcast };
  Kind kind;
  Dim a, b;
};

// Nothing, unless the size is a single function.
std::optional<DimFunction> function_of(const Dim& dim);

}  // namespace alnico
