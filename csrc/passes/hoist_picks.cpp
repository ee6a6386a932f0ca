#include "passes/hoist_picks.h"

#include <ranges>

#include "ir/origin.h"
#include "ops/activation.h"
#include "ops/arrange.h"
#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/indexing.h"
#include "ops/linalg.h"
#include "ops/normalization.h"
#include "ops/norms.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace alnico {
namespace {

constexpr int kWhole = -1;  // In place of an axis.

// What is read of a value: one position along an axis, or all of it.
struct Row {
  int axis = kWhole;
  Dim index = 0;

  bool operator==(const Row&) const = default;
  explicit operator bool() const { return axis != kWhole; }
};

// What a node reads of its first operand, if it is a pick.
Row picked_row(const Graph& graph, const Node& node) {
  if (node.is(ops::pick))
    return {static_cast<int>(node.attrs["axis"].integer()), node.attrs["index"].dim()};
  if (!node.is(ops::take) || graph.type(node.inputs[1]).rank() > 0) return {};
  // Other indices may be out of range, which a lookup reports only if it runs.
  const std::optional<double> index = Match{&graph, node.inputs[1]}.scalar();
  if (index != 0.0 && index != -1.0) return {};
  return {static_cast<int>(node.attrs["axis"].integer()), static_cast<int64_t>(*index)};
}

// The axis that a reshape leaves as it is, and that becomes this one.
std::optional<int> axis_before_reshape(const Dims& from, const Dims& to, int axis) {
  for (int i = 0; i < from.size(); ++i) {
    if (from[i] == to[axis] && product(from.slice(0, i)) == product(to.slice(0, axis))) return i;
  }
  return {};
}

// How many of a node's first operands broadcast along an axis of its result, where each position
// depends on no other. The remaining operands have no such axis.
int operands_along(const Graph& graph, const Node& node, int axis) {
  const int all = node.inputs.size(), from_end = graph.type(node.result()).rank() - axis;
  const auto is_matrix = [&](ValueId id) { return graph.type(id).rank() >= 2; };
  if (node.op->elementwise || node.is(ops::astype) || node.is(ops::broadcast_to) ||
      node.is(ops::copy) || node.is(ops::stop_gradient))
    return all;
  if (node.is(ops::layer_norm) || node.is(ops::rms_norm))
    return axis < node.attrs["axis"].integer() ? all : 0;
  if (node.is(ops::softmax) || node.is(ops::log_softmax))
    return axis != node.attrs["axis"].integer();
  if (node.is(ops::matmul) && std::ranges::all_of(node.inputs, is_matrix))
    return from_end > 2 ? all : from_end == 2;
  return 0;
}

// For each operand, the axis along which one row of it gives one row of the result. Empty if the
// result must be computed whole.
Shape operand_axes(const Graph& graph, const Node& node, int axis) {
  const Dims& shape = graph.type(node.result()).shape;
  if (shape[axis] == 1) return {};
  if (node.is(ops::permute_dims)) return {node.attrs["axes"].integers()[axis]};
  if (node.is(ops::reshape)) {
    const auto before = axis_before_reshape(graph.type(node.inputs[0]).shape, shape, axis);
    return before ? Shape{*before} : Shape();
  }
  // Each query, with its row of any mask, attends by itself, unless its position matters.
  const bool is_query = (node.is(ops::attention) || node.is(ops::biased_attention)) &&
                        axis == shape.size() - 2 && !node.attrs["causal"].flag();
  const int count = is_query ? node.inputs.size() : operands_along(graph, node, axis);
  if (count == 0) return {};
  Shape axes(node.inputs.size(), kWhole);
  for (int i = 0; i < count; ++i) {
    const Dims& own = graph.type(node.inputs[i]).shape;
    const int own_axis = axis - shape.size() + own.size();
    const bool is_key_or_value = is_query && (i == 1 || i == 2);
    if (is_key_or_value || own_axis < 0 || own[own_axis] == 1) continue;
    // Whether another unknown size fits, or is repeated, shows only in the whole operation.
    if (own[own_axis] != shape[axis]) return {};
    axes[i] = own_axis;
  }
  return axes;
}

// For each value that needs only one row computed, that row. Empty if that would spare no product.
std::vector<Row> find_rows(const Graph& graph, const std::vector<ValueId>& whole, int first_node) {
  const auto nodes = std::span(graph.nodes()).subspan(first_node);
  if (std::ranges::find(nodes, &ops::matmul, &Node::op) == nodes.end() ||
      std::ranges::none_of(nodes, [&](const Node& node) { return !!picked_row(graph, node); }))
    return {};
  std::vector<Row> rows(graph.value_count());
  std::vector<bool> is_read(graph.value_count());
  const auto read = [&](ValueId id, const Row& row) {
    if (graph.producer_index(id) < first_node) return;
    rows[id] = !is_read[id] || rows[id] == row ? row : Row();
    is_read[id] = true;
  };
  for (ValueId id : whole) read(id, {});
  bool spares_product = false;
  for (const Node& node : nodes | std::views::reverse) {
    if (std::ranges::none_of(node.results, [&](ValueId id) { return is_read[id]; })) continue;
    const Row row = rows[node.result()];
    const Shape axes = row && !node.is_constant ? operand_axes(graph, node, row.axis) : Shape();
    if (axes.empty()) {
      for (ValueId id : node.results) rows[id] = {};
    }
    spares_product |= !axes.empty() && node.is(ops::matmul);
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (!axes.empty()) {
        read(node.inputs[i], {static_cast<int>(axes[i]), row.index});
      } else {
        read(node.inputs[i], i == 0 ? picked_row(graph, node) : Row());
      }
    }
    for (ValueId id : node.size_sources) read(id, {});
  }
  return spares_product ? rows : std::vector<Row>();
}

}  // namespace

Values hoist_picks(Graph& graph, const Values& outputs, const Values& kept) {
  std::vector<ValueId> wanted, whole;
  for (const Value& value : outputs) wanted.push_back(value.id());
  for (const Value& value : kept) whole.push_back(value.id());
  // A small gradient inside a large graph must not take the time to look at all of it.
  const int first_node = whole.empty() ? 0 : graph.producer_index(std::ranges::min(whole));
  whole.insert(whole.end(), wanted.begin(), wanted.end());
  const std::vector<Row> rows = find_rows(graph, whole, first_node);
  if (rows.empty()) return outputs;

  const Scope inside(graph);
  const std::vector<int> uses = graph.use_counts(wanted, [](ValueId) { return false; });
  // What a value has become. One that has a row keeps that axis, with size 1.
  std::vector<Value> replaced(rows.size());
  const auto is_replaced = [&](ValueId id) { return static_cast<bool>(replaced[id]); };
  const auto is_kept = [&](ValueId id) {
    return std::ranges::find(kept, id, &Value::id) != kept.end();
  };
  for (size_t i = first_node, count = graph.nodes().size(); i < count; ++i) {
    const Row& row = rows[graph.nodes()[i].result()];
    if (!is_live(graph.nodes()[i], uses) ||
        (!row && std::ranges::none_of(graph.nodes()[i].inputs, is_replaced)))
      continue;
    const Node node = graph.nodes()[i];  // A copy, since the graph grows.
    // A second dynamic node would have other symbols for its sizes.
    if (node.op->dynamic || std::ranges::any_of(node.results, is_kept)) return outputs;
    const OriginScope from(*node.origin);
    Call call = graph.call(node);
    const Shape axes = row ? operand_axes(graph, node, row.axis) : Shape();
    for (int k = 0; k < node.inputs.size(); ++k) {
      Value& x = call.inputs[k];
      if (is_replaced(node.inputs[k])) x = replaced[node.inputs[k]];
      if (row && axes[k] != kWhole && !rows[node.inputs[k]])
        x = ops::with_axes(ops::at_index(x, axes[k], row.index), {axes[k]});
    }
    if (row && (node.is(ops::reshape) || node.is(ops::broadcast_to))) {
      Dims shape = call.attr("shape").dims();
      shape[row.axis] = 1;
      call.attrs.set("shape", shape);
    }
    if (const Row picked = picked_row(graph, node); picked && rows[node.inputs[0]])
      call = {&ops::squeeze, {call[0]}, {{"axes", picked.axis}}};
    const Values results = emit(std::move(call));
    for (int k = 0; k < results.size(); ++k) replaced[node.results[k]] = results[k];
  }
  Values results = outputs;
  for (Value& value : results) value = is_replaced(value.id()) ? replaced[value.id()] : value;
  return results;
}

GraphPtr hoist_picks(const Graph& graph) {
  if (find_rows(graph, graph.outputs, 0).empty()) return graph.shared_from_this();
  const auto copy = std::const_pointer_cast<Graph>(substitute(graph, {}));
  Values outputs;
  for (ValueId id : copy->outputs) outputs.emplace_back(copy, id);
  outputs = hoist_picks(*copy, outputs, {});
  std::ranges::transform(outputs, copy->outputs.begin(), &Value::id);
  return simplify(*copy);
}

}  // namespace alnico
