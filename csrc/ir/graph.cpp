#include "ir/graph.h"

#include <cstring>

#include "ir/builtin.h"

namespace alnico {
namespace {

constexpr int64_t kSampleBytes = 256;

std::string_view bytes_of(const Tensor& contiguous) {
  return {contiguous.data<char>(), static_cast<size_t>(contiguous.layout().bytes())};
}

// Reads only a sample, so that a pass over a large model does not read all its weights.
size_t fingerprint(const Tensor& tensor) {
  size_t hash = static_cast<size_t>(tensor.dtype());
  for (int64_t size : tensor.shape()) hash = hash_combine(hash, size);
  if (!tensor.layout().is_contiguous())
    return hash_combine(hash, reinterpret_cast<uintptr_t>(tensor.data()));
  return hash_combine(hash,
                      std::hash<std::string_view>()(bytes_of(tensor).substr(0, kSampleBytes)));
}

bool same_elements(const Tensor& a, const Tensor& b) {
  if (a == b && a.storage()->access == Access::frozen) return true;
  return a.dtype() == b.dtype() && a.shape() == b.shape() && a.layout().is_contiguous() &&
         b.layout().is_contiguous() && bytes_of(a) == bytes_of(b);
}

}  // namespace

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
  if (!value.is_traced()) return {shared_from_this(), add_constant(value.tensor())};
  if (value.graph().get() != this) fail(ErrorKind::value, "the tensors belong to different graphs");
  return value;
}

Values Graph::append(Call call, Types results) {
  if (call.op == &ops::constant) return {adopt(call.attr("value").tensor())};
  const bool is_constant = call.op != &ops::placeholder && !call.op->dynamic;
  Node node{call.op, {}, std::move(call.attrs), std::move(call.regions), {}, {}, is_constant};
  for (const Value& input : call.inputs) {
    node.inputs.push_back(adopt(input).id());
    node.is_constant &= producer(node.inputs.back()).is_constant;
  }
  node.attrs.for_each_symbol([&](const Dim& symbol) {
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
  Node node{&ops::constant, {}, {{"value", tensor.frozen()}}, {}, {}, {}, true};
  return constants_[key] =
             add_node(std::move(node), {{tensor.dtype(), to_dims(tensor.shape())}}).result();
}

const Node& Graph::add_node(Node node, Types results) {
  for (Type& result : results) {
    node.results.push_back(value_count());
    values_.push_back({std::move(result), static_cast<int>(nodes_.size())});
  }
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
