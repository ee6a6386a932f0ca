#include "backends/metal/in_place.h"

#include <cstring>

#include "backends/metal/storage.h"

namespace alnico::metal {
namespace {

// Below this size, or with more of it written, a new buffer costs less than the host's part.
constexpr int64_t kLeastBytes = 64 << 10;
constexpr int64_t kLeastTimesLarger = 4;

int64_t bytes_of(const Type& type) {
  return element_count(to_shape(type.shape)) * size_of(type.dtype);
}

// The nodes that turn `input` into `output`, first to last, if they are all writes of slices.
std::vector<int> writes_between(const Graph& graph, ValueId input, ValueId output) {
  std::vector<int> nodes;
  for (ValueId value = output; value != input; value = graph.producer(value).inputs[0]) {
    const Node& node = graph.producer(value);
    const bool only_reshapes = node.op->view && !find_converter(*node.op);
    if (only_reshapes) continue;
    if (!is_slice_write(graph.call(node))) return {};
    nodes.push_back(graph.producer_index(value));
  }
  std::ranges::reverse(nodes);
  return nodes;
}

void write_slices(const Tensor& target, const Shape& view, const Tensor& positions,
                  const Tensor& values) {
  const int64_t length = view[1], count = positions.size();
  const int64_t run_bytes = view[2] * size_of(target.dtype());
  const int32_t* places = positions.data<int32_t>();
  const std::byte* source = values.data();
  std::byte* block = target.data();
  for (int64_t outer = 0; outer < view[0]; ++outer, block += length * run_bytes) {
    for (int64_t i = 0; i < count; ++i, source += run_bytes)
      std::memcpy(block + places[i] * run_bytes, source, run_bytes);
  }
}

}  // namespace

InPlaceWrites::InPlaceWrites(const Graph& graph) {
  for (const auto& [output, input] : graph.overwrites) {
    const Type& type = graph.type(graph.inputs[input]);
    if (type != graph.type(graph.outputs[output]) || bytes_of(type) < kLeastBytes) continue;
    const std::vector<int> nodes =
        writes_between(graph, graph.inputs[input], graph.outputs[output]);
    int64_t written = 0;
    for (int node : nodes) written += bytes_of(graph.type(graph.nodes()[node].inputs.back()));
    if (nodes.empty() || written * kLeastTimesLarger > bytes_of(type)) continue;
    inputs_[output] = input;
    for (int node : nodes) writes_.push_back({input, node});
  }
}

std::optional<int> InPlaceWrites::input_for(int output) const {
  const auto found = inputs_.find(output);
  return found == inputs_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<ValueId> InPlaceWrites::operands(const Graph& graph) const {
  std::vector<ValueId> values;
  for (const Write& write : writes_) {
    const ValueIds& inputs = graph.nodes()[write.node].inputs;
    values.insert(values.end(), inputs.begin() + 1, inputs.end());
  }
  return values;
}

Terms InPlaceWrites::lower(Lowering& lowering, const Graph& graph, const Terms& operands) {
  Terms results;
  int first = 0;
  for (Write& write : writes_) {
    const Call call = graph.call(graph.nodes()[write.node]);
    const int last = first + call.inputs.size() - 1;
    const auto [view, positions, values] =
        to_slice_write(lowering, call, operands.slice(first, last));
    write.view = view;
    results.append(Terms{positions, values});
    first = last;
  }
  for (const Term& term : results) results_.push_back(Layout::contiguous(term.dtype, term.shape));
  return results;
}

Tensors InPlaceWrites::allocate_results() const {
  Tensors tensors;
  for (const Layout& layout : results_) tensors.push_back(allocate(layout, Writer::gpu));
  return tensors;
}

void InPlaceWrites::commit(std::span<const Tensor> inputs, const Tensors& results) const {
  if (writes_.empty()) return;
  backend().synchronize();
  // The host trusts nothing from the GPU that it uses as an address.
  for (size_t i = 0; i < writes_.size(); ++i) {
    const std::span positions(results[2 * i].data<int32_t>(), results[2 * i].size());
    const auto [least, most] = std::ranges::minmax(positions);
    if (least < 0 || most >= writes_[i].view[1])
      fail(ErrorKind::runtime, "MPSGraph gave a position outside the tensor that it updates");
  }
  for (size_t i = 0; i < writes_.size(); ++i)
    write_slices(inputs[writes_[i].input], writes_[i].view, results[2 * i], results[2 * i + 1]);
}

}  // namespace alnico::metal
