#include "ir/print.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace alnico {
namespace {

template <class Ids>
std::vector<std::string> labels(const Ids& ids) {
  std::vector<std::string> result;
  for (ValueId id : ids) result.push_back(cat("%", id));
  return result;
}

std::string describe(const Graph& graph, const Node& node) {
  std::vector<std::string> arguments = labels(node.inputs);
  for (const auto& declared : node.op->attributes) {
    const Attr* value = node.attrs.find(declared.name);
    // The result's type already says all that would be printed of a tensor.
    if (!value || value->kind() == Attr::Kind::tensor || declared.fallback == *value) continue;
    arguments.push_back(cat(declared.name, "=", to_string(*value)));
  }
  std::vector<Type> types;
  for (ValueId id : node.results) types.push_back(graph.type(id));
  return cat(join(labels(node.results)), " = ", node.op->name, "(", join(arguments),
             ") : ", join(types));
}

void print(const Graph& graph, const std::string& indent, std::string& text) {
  const std::vector<int> uses = graph.use_counts();
  for (const Node& node : graph.nodes()) {
    if (!is_live(node, uses)) continue;
    text += cat(indent, describe(graph, node), "\n");
    for (const auto& region : node.regions) print(*region, indent + "  ", text);
  }
  text += cat(indent, "return ", join(labels(graph.outputs)), "\n");
}

}  // namespace

std::string to_string(const Attr& value) {
  switch (value.kind()) {
    case Attr::Kind::flag: return value.flag() ? "true" : "false";
    case Attr::Kind::integer: return to_string(value.dim());
    case Attr::Kind::integers: return to_string(value.dims());
    case Attr::Kind::real: {
      char digits[32];
      std::snprintf(digits, sizeof(digits), "%g", value.real());
      return digits;
    }
    case Attr::Kind::text: return cat("\"", value.text(), "\"");
    case Attr::Kind::enumeration: return cat("\"", value.enumeration().name, "\"");
    case Attr::Kind::dtype: return to_string(value.dtype());
    default: return "None";
  }
}

std::string to_string(const Graph& graph) {
  std::string text;
  print(graph, "  ", text);
  return text;
}

void dump_graph(std::string_view title, const Graph& graph) {
  static const bool is_wanted = std::getenv("ALNICO_DUMP_GRAPHS") != nullptr;
  if (is_wanted) std::fputs(cat(title, ":\n", to_string(graph)).c_str(), stderr);
}

}  // namespace alnico
