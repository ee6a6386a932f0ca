#include "ir/graph.h"

#include <cstring>
#include <unordered_set>

#include "core/device_memory.h"
#include "core/interning.h"
#include "ir/builtin.h"
#include "ir/origin.h"

namespace alnico {
namespace {

constexpr int64_t kSampleBytes = 256;

std::string_view bytes_of(const Tensor& contiguous) {
  return {contiguous.data<char>(), static_cast<size_t>(contiguous.layout().bytes())};
}

// Reads only a sample, so that a pass over a large model does not read all its weights.
size_t fingerprint(const Tensor& tensor) {
  const size_t hash = hash_numbers(static_cast<size_t>(tensor.dtype()), tensor.shape());
  if (!is_host(tensor) || !tensor.layout().is_contiguous())
    return hash_combine(hash, reinterpret_cast<uintptr_t>(tensor.data()));
  return hash_combine(hash,
                      std::hash<std::string_view>()(bytes_of(tensor).substr(0, kSampleBytes)));
}

bool same_elements(const Tensor& a, const Tensor& b) {
  if (a == b && a.storage()->access == Access::frozen) return true;
  return is_host(a) && is_host(b) && a.dtype() == b.dtype() && a.shape() == b.shape() &&
         a.layout().is_contiguous() && b.layout().is_contiguous() && bytes_of(a) == bytes_of(b);
}

}  // namespace

void Node::for_each_symbol(FunctionRef<void(const Dim&)> visit) const {
  attrs.for_each_symbol(visit);
  for (const GraphPtr& region : regions) {
    std::unordered_set<Dim, DimHash> seen;
    // A dynamic loop reads the sizes of its body's inputs off the tensors, at each step.
    for (ValueId id : op->dynamic ? region->inputs : std::vector<ValueId>())
      seen.insert(region->type(id).shape.begin(), region->type(id).shape.end());
    for (const Node& node : region->nodes()) {
      node.for_each_symbol([&](const Dim& symbol) {
        if (seen.insert(symbol).second) visit(symbol);
      });
      if (!node.op->dynamic) continue;
      for (ValueId id : node.results)
        seen.insert(region->type(id).shape.begin(), region->type(id).shape.end());
    }
  }
}

void Graph::reserve_like(const Graph& other) {
  nodes_.reserve(other.nodes_.size());
  values_.reserve(other.values_.size());
}

Value Graph::placeholder(const Type& type, std::string name) {
  const Scope inside(*this);
  return ops::placeholder(
      {}, {{"name", std::move(name)}, {"dtype", type.dtype}, {"shape", type.shape}});
}

Value Graph::adopt(const Value& value) {
  if (value.is_literal()) {
    const Scope inside(*this);
    return adopt(cast(value, value.dtype()));
  }
  if (value.variable()) return read(value.variable());
  if (!value.is_traced()) return {shared_from_this(), add_constant(value.tensor())};
  if (value.graph().get() == this) return value;
  if (!is_region()) fail(ErrorKind::value, "the tensors belong to different graphs");
  return {shared_from_this(), capture(value)};
}

ValueId Graph::capture(const Value& outer) {
  if (const Tensor* tensor = outer.graph()->constant(outer.id())) return add_constant(*tensor);
  const auto [entry, is_new] = captured_as_.try_emplace({outer.graph().get(), outer.id()});
  if (is_new) {
    entry->second = placeholder(outer.type()).id();
    captures_.push_back(outer);
  }
  return entry->second;
}

const Graph::State& Graph::state(const std::shared_ptr<Variable>& variable) {
  const auto [entry, is_new] = state_index_.emplace(variable.get(), states_.size());
  if (is_new) states_.push_back({variable, placeholder(variable->type()).id(), {}});
  return states_[entry->second];
}

Value Graph::read(const std::shared_ptr<Variable>& variable) {
  const auto& [_, initial, assignments] = state(variable);
  const bool sees_assignment = !assignments.empty() && assignments.back() >= in_order_from_;
  return {shared_from_this(), sees_assignment ? assignments.back() : initial};
}

Value Graph::assign(const std::shared_ptr<Variable>& variable, const Value& value) {
  state(variable);
  const Scope inside(*this);
  const Value assignment = ops::depends({adopt(value)});
  states_[state_index_[variable.get()]].assignments.push_back(assignment.id());
  return assignment;
}

Values Graph::in_order(FunctionRef<Values()> body) {
  const Scope inside(*this);
  if (in_order_from_ != INT_MAX) return body();
  const ValueId first = in_order_from_ = value_count();
  Values results;
  try {
    results = body();
  } catch (...) {
    in_order_from_ = INT_MAX;
    throw;
  }
  for (Value& result : results) result = resolve(result);
  in_order_from_ = INT_MAX;

  Values operands = {Value()};
  for (const auto& [variable, initial, assignments] : states_) {
    if (!assignments.empty() && assignments.back() >= first)
      operands.emplace_back(shared_from_this(), assignments.back());
  }
  for (int i = 0; operands.size() > 1 && i < results.size(); ++i) {
    operands[0] = results[i];
    results[i] = ops::depends(operands);
  }
  return results;
}

void Graph::close() {
  kind_ = Kind::plain;
  states_ = {};
  state_index_ = {};
  captures_ = {};
  captured_as_ = {};
}

Values Graph::append(Call call, Types results) {
  if (call.op == &ops::constant) return {adopt(call.attr("value").tensor())};
  const bool is_constant = call.op == &ops::placeholder ? call.attr("invariant").flag()
                                                        : !call.op->dynamic && call.regions.empty();
  Node node{call.op, {}, std::move(call.attrs), std::move(call.regions), {}, {}, is_constant};
  for (const Value& input : call.inputs) {
    node.inputs.push_back(adopt(input).id());
    node.is_constant &= producer(node.inputs.back()).is_constant;
  }
  node.for_each_symbol([&](const Dim& symbol) {
    node.is_constant = false;
    const auto source = size_sources_.find(symbol);
    if (source != size_sources_.end()) node.size_sources.push_back(source->second);
  });

  Values values;
  for (ValueId id : add_node(std::move(node), std::move(results)).results) {
    values.emplace_back(shared_from_this(), id);
    if (!call.op->dynamic) continue;
    // Sizes that the node merely passes on already have a source.
    for (const Dim& size : type(id).shape) {
      const auto has_size = [&](const Value& input) { return input.shape().contains(size); };
      if (size.is_symbol() && std::ranges::none_of(call.inputs, has_size))
        size_sources_.emplace(size, id);
    }
  }
  return values;
}

ValueId Graph::add_constant(const Tensor& tensor) {
  const size_t key = fingerprint(tensor);
  const auto twin = constants_.find(key);
  if (twin != constants_.end() && same_elements(*constant(twin->second), tensor))
    return twin->second;
  const bool is_frozen = tensor.storage()->access == Access::frozen;
  const Tensor value = is_frozen ? tensor : interned(tensor.frozen());
  Node node{&ops::constant, {}, {{"value", value}}, {}, {}, {}, true};
  return constants_[key] =
             add_node(std::move(node), {{tensor.dtype(), to_dims(tensor.shape())}}).result();
}

const Node& Graph::add_node(Node node, Types results) {
  for (Type& result : results) {
    node.results.push_back(value_count());
    values_.push_back({std::move(result), static_cast<int>(nodes_.size())});
  }
  static const Origin& nowhere = *new Origin;
  node.origin = OriginScope::current() ? OriginScope::current() : &nowhere;
  return nodes_.emplace_back(std::move(node));
}

const Tensor* Graph::constant(ValueId id) const {
  const Node& node = producer(id);
  return node.is(ops::constant) ? &node.attrs["value"].tensor() : nullptr;
}

std::string Graph::name(ValueId id) const {
  const Node& node = producer(id);
  return node.is(ops::placeholder) ? node.attrs["name"].text() : "";
}

Call Graph::call(const Node& node) const {
  const auto self = std::const_pointer_cast<Graph>(shared_from_this());
  Call result{node.op, {}, node.attrs, node.regions};
  for (ValueId id : node.inputs) result.inputs.emplace_back(self, id);
  return result;
}

std::vector<int> Graph::use_counts() const {
  return use_counts(outputs, [](ValueId) { return false; });
}

std::vector<int> Graph::use_counts(const std::vector<ValueId>& wanted,
                                   FunctionRef<bool(ValueId)> given) const {
  std::vector<int> counts(values_.size());
  for (ValueId id : wanted) ++counts[id];
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    const auto is_needed = [&](ValueId id) { return counts[id] > 0 && !given(id); };
    if (std::ranges::none_of(node->results, is_needed)) continue;
    for (ValueId id : node->inputs) ++counts[id];
    for (ValueId id : node->size_sources) ++counts[id];
  }
  return counts;
}

bool is_live(const Node& node, const std::vector<int>& use_counts) {
  return std::ranges::any_of(node.results, [&](ValueId id) { return use_counts[id] > 0; });
}

}  // namespace alnico
