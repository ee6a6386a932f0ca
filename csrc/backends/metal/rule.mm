#include "backends/metal/rule.h"

#include <unordered_map>

#include "ops/shape.h"

namespace alnico::metal {
namespace {

std::unordered_map<const Op*, Rule>& rules() {
  static auto& all = *new std::unordered_map<const Op*, Rule>;
  return all;
}

bool is_empty(const Type& type) { return type.shape.contains(0); }

}  // namespace

Registration::Registration(std::initializer_list<std::pair<const Op&, Rule>> given) {
  for (const auto& [op, rule] : given) rules().emplace(&op, rule);
}

const Rule* find_rule(const Op& op) {
  const auto found = rules().find(&op);
  return found == rules().end() ? nullptr : &found->second;
}

// Lowering may widen any type to 4 bytes, so the limit on elements is the one on bytes.
std::string_view refusal(const Type& type) {
  if (!has_type(type.dtype)) return "MPSGraph has no 64-bit floats";
  if (type.rank() > kMaxRank) return "MPSGraph has at most 16 axes";
  const int64_t limit = (int64_t{1} << 32) / std::max(size_of(type.dtype), 4);
  if (all_known(type.shape) && element_count(to_shape(type.shape)) >= limit)
    return "MPSGraph aborts on tensors of 4 GiB";
  return {};
}

std::string_view refusal(const Call& call, const Types& results) {
  const Op& op = *call.op;
  if (op.dynamic) return "its shape depends on data";
  Types types = results;
  for (const Value& input : call.inputs) types.push_back(input.type());
  for (const Type& type : types) {
    if (const std::string_view reason = refusal(type); !reason.empty()) return reason;
  }
  // Empty results are skipped, and for these that covers every empty operand.
  const bool takes_empty = op.view || op.elementwise || &op == &ops::concat || &op == &ops::copy;
  if (!takes_empty && std::ranges::any_of(call.inputs, is_empty, &Value::type))
    return "MPSGraph aborts on empty tensors";

  const Rule* rule = find_rule(op);
  if (!rule) return op.view || op.decompose ? "" : "MPSGraph has no such operation";
  if (!call.inputs.empty() && !is_kind(call.inputs.back().dtype(), rule->kinds))
    return "MPSGraph lacks it for this type, or gets it wrong";
  const auto is_known = [](const Type& type) { return all_known(type.shape); };
  return rule->refusal && std::ranges::all_of(types, is_known) ? rule->refusal(call, results) : "";
}

bool supports(const Call& call) {
  const Rule* rule = find_rule(*call.op);
  return rule &&
         (rule->takes_halves || std::ranges::none_of(call.inputs, is_half, &Value::dtype)) &&
         (!rule->accepts || rule->accepts(call));
}

}  // namespace alnico::metal
