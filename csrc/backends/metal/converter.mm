#include "backends/metal/converter.h"

#include <cstdlib>
#include <sstream>
#include <unordered_map>
#include <unordered_set>

#include "ops/shape.h"

namespace alnico::metal {
namespace {

std::unordered_map<const Op*, Converter>& converters() {
  static auto& all = *new std::unordered_map<const Op*, Converter>;
  return all;
}

bool is_empty(const Type& type) { return type.shape.contains(0); }

// Private operations have no entry in the public table.
const Op& op_named(const std::string& name) try {
  for (const auto& [op, converter] : converters()) {
    if (op->name == name) return *op;
  }
  return find_op(name);
} catch (Error& error) {
  error.add_context("ALNICO_METAL_CPU_OPS");
  throw;
}

std::unordered_set<const Op*> read_cpu_ops() {
  const char* setting = std::getenv("ALNICO_METAL_CPU_OPS");
  std::string list = setting ? setting : "";
  std::ranges::replace(list, ',', ' ');
  std::istringstream names(list);
  std::unordered_set<const Op*> found;
  for (std::string name; names >> name;) found.insert(&op_named(name));
  return found;
}

}  // namespace

bool is_kept_on_cpu(const Op& op) {
  static const auto& kept = *new std::unordered_set<const Op*>(read_cpu_ops());
  return kept.contains(&op);
}

Registration::Registration(std::initializer_list<std::pair<const Op&, Converter>> given) {
  for (const auto& [op, converter] : given) converters().emplace(&op, converter);
}

const Converter* find_converter(const Op& op) {
  const auto found = converters().find(&op);
  return found == converters().end() ? nullptr : &found->second;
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
  if (is_kept_on_cpu(op)) return "ALNICO_METAL_CPU_OPS names it";
  Types types = results;
  for (const Value& input : call.inputs) types.push_back(input.type());
  for (const Type& type : types) {
    if (const std::string_view reason = refusal(type); !reason.empty()) return reason;
  }
  // Empty results are skipped, and for these that covers every empty operand.
  const bool takes_empty = op.view || op.elementwise || &op == &ops::concat || &op == &ops::copy;
  if (!takes_empty && std::ranges::any_of(call.inputs, is_empty, &Value::type))
    return "MPSGraph aborts on empty tensors";

  const Converter* converter = find_converter(op);
  if (!converter) return op.view || op.decompose ? "" : "MPSGraph has no such operation";
  if (!call.inputs.empty() && !is_kind(call.inputs.back().dtype(), converter->kinds))
    return "MPSGraph lacks it for this type, or gets it wrong";
  const auto is_known = [](const Type& type) { return all_known(type.shape); };
  return converter->refusal && std::ranges::all_of(types, is_known)
             ? converter->refusal(call, results)
             : "";
}

bool supports(const Call& call) {
  const Converter* converter = find_converter(*call.op);
  return converter && !is_kept_on_cpu(*call.op) &&
         (converter->takes_halves || std::ranges::none_of(call.inputs, is_half, &Value::dtype)) &&
         (!converter->accepts || converter->accepts(call));
}

}  // namespace alnico::metal
