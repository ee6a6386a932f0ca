#include "passes/placement.h"

namespace alnico {
namespace {

using Kind = BufferInfo::Kind;

// The order nearest to a layout's own in which it can be reshaped: the axes that the reshape
// merges become row-major, and each such run keeps its place. A channel shuffle stays
// channels-last.
Shape order_for_reshape(const Layout& layout, const Shape& target) {
  Shape run_of(layout.rank()), finest(layout.rank(), INT64_MAX);
  int64_t before = 1, target_before = 1;
  for (int axis = 0, run = 0, next = 0; axis < layout.rank(); before *= layout.shape[axis++]) {
    while (target_before < before && next < target.size()) target_before *= target[next++];
    if (target_before == before) run = axis;
    run_of[axis] = run;
    if (layout.shape[axis] > 1 && layout.strides[axis] != 0)
      finest[run] = std::min(finest[run], std::abs(layout.strides[axis]));
  }
  Shape order = axis_range(0, layout.rank());
  std::ranges::sort(order, {},
                    [&](int64_t axis) { return std::pair(-finest[run_of[axis]], axis); });
  return order;
}

}  // namespace

std::vector<Type> types_of(const std::vector<Operand>& operands) {
  std::vector<Type> types;
  for (const auto& [layout, buffer] : operands)
    types.push_back({layout.dtype, to_dims(layout.shape)});
  return types;
}

void Placer::start(const Graph& graph) {
  placed_ = &graph;
  operands_.resize(graph.value_count());
  for (int i = 0; i < std::ssize(graph.inputs); ++i) {
    const Type& type = graph.type(graph.inputs[i]);
    const Layout layout = Layout::contiguous(type.dtype, to_shape(type.shape));
    operands_[graph.inputs[i]] = add_buffer(layout, {Kind::input, layout.bytes(), i});
  }
}

const Operand& Placer::operand(ValueId id) {
  if (operands_[id].buffer < 0) {
    const Tensor& tensor = *placed_->constant(id);
    operands_[id] = add_buffer(
        tensor.layout(), {Kind::constant, tensor.storage()->bytes, 0, tensor.storage().get()});
  }
  return operands_[id];
}

void Placer::add_view(const Node& node) {
  const Shape shape = to_shape(placed_->type(node.result()).shape);
  Operand base = operand(node.inputs[0]);
  if (!node.op->view(base.layout, node.attrs, shape)) {
    const Layout nearby =
        Layout::dense(base.layout.dtype, base.layout.shape, order_for_reshape(base.layout, shape));
    base = node.op->view(nearby, node.attrs, shape) ? copied(base, nearby) : row_major_copy(base);
  }
  operands_[node.result()] = {*node.op->view(base.layout, node.attrs, shape), base.buffer};
}

std::vector<Operand> Placer::finish() {
  std::vector<Operand> outputs;
  for (ValueId id : placed_->outputs) {
    Operand result = operand(id);
    const BufferInfo& home = buffers_[result.buffer];
    const bool is_whole = result.layout.is_contiguous() && result.layout.offset == 0 &&
                          result.layout.bytes() == home.bytes;
    if (home.kind != Kind::temporary || !is_whole) result = row_major_copy(result);
    buffers_[result.buffer].kind = Kind::output;
    buffers_[result.buffer].index = static_cast<int>(outputs.size());
    outputs.push_back(
        {Layout::contiguous(result.layout.dtype, result.layout.shape), result.buffer});
  }
  return outputs;
}

Operand Placer::add_buffer(const Layout& layout, const BufferInfo& info) {
  buffers_.push_back(info);
  return {layout, static_cast<int>(buffers_.size()) - 1};
}

Operand Placer::temporary(const Layout& layout) {
  return add_buffer(layout, {Kind::temporary, layout.bytes()});
}

Operand Placer::row_major_copy(const Operand& source) {
  return copied(source, Layout::contiguous(source.layout.dtype, source.layout.shape));
}

}  // namespace alnico
