// How each operation becomes MPSGraph's, and which calls must not.
#pragma once

#include <functional>

#include "backends/metal/arrange.h"

namespace alnico::metal {

class Lowering;

// A call whose operands are terms.
struct Site {
  Lowering& lowering;
  const Call& call;
  Terms inputs;
  Terms results;  // Their types and shapes.

  const Term& operator[](int index) const { return inputs[index]; }
  const Attr& attr(std::string_view name) const { return call.attr(name); }
  int axis() const { return static_cast<int>(attr("axis").integer()); }
  const Shape& shape() const { return results[0].shape; }
};

struct Converter {
  // Its results are reshaped to what the shape rule says.
  std::function<Terms(const Site&)> lower = {};
  // The types of the last operand that MPSGraph takes. The CPU gets the others.
  Kinds kinds = kAnyKind;
  // Otherwise half types are widened to float32 first.
  bool takes_halves = false;
  // Whether a composite has a certain counterpart in MPSGraph. If not, it is decomposed.
  bool (*accepts)(const Call&) = nullptr;
  // Why the CPU must run a call, or nothing. Sizes are known.
  std::string_view (*refusal)(const Call&, const Types& results) = nullptr;
};

struct Registration {
  Registration(std::initializer_list<std::pair<const Op&, Converter>> converters);
};

// Null if there is none.
const Converter* find_converter(const Op& op);

// Whether the user has named it in ALNICO_METAL_CPU_OPS. Fails if a name there is unknown.
bool is_kept_on_cpu(const Op& op);

// Why MPSGraph cannot hold a tensor, or nothing. Unknown sizes pass.
std::string_view refusal(const Type& type);

// As in `Backend`.
std::string_view refusal(const Call& call, const Types& results);
bool supports(const Call& call);

}  // namespace alnico::metal
