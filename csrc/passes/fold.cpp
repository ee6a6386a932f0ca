#include "core/device_memory.h"
#include "core/interning.h"
#include "core/interrupt.h"
#include "ir/builtin.h"
#include "ops/quantization.h"
#include "ops/quantized_matrix.h"
#include "ops/shape.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace alnico {
namespace {

constexpr int64_t kSmallBytes = 16 << 10;
constexpr int64_t kWeightBytes = 1 << 20;
constexpr int64_t kVastBytes = 256 << 20;
constexpr int64_t kWeightGrowth = 4;  // Enough to dequantise int8.

// Broadcasting stores nothing more.
int64_t stored_bytes(const Graph& graph, ValueId id) {
  if (const Tensor* tensor = graph.constant(id)) return tensor->layout().without_repeats().bytes();
  if (graph.producer(id).is(ops::broadcast_to)) id = graph.producer(id).inputs[0];
  return product(graph.type(id).shape).value() * size_of(graph.type(id).dtype);
}

int64_t result_bytes(const Graph& graph, const Node& node) {
  int64_t bytes = 0;
  for (ValueId id : node.results) {
    if (!all_known(graph.type(id).shape)) return INT64_MAX;
    bytes =
        checked_add(bytes, product(graph.type(id).shape).value() * size_of(graph.type(id).dtype));
  }
  return bytes;
}

bool is_compact(const Graph& graph, const Node& node, int64_t source_bytes) {
  const int64_t bytes = result_bytes(graph, node);
  return node.op->is_packing || bytes <= kWeightBytes || bytes / kWeightGrowth <= source_bytes;
}

bool is_worth_folding(const Graph& graph, const Node& node, const Call& call, Folding extent) {
  const int64_t bytes = result_bytes(graph, node);
  if (bytes == INT64_MAX) return false;
  // A large one would be a quantised matrix at its full width.
  if (node.is(ops::quantized_take)) return bytes <= kSmallBytes;
  if (node.op->view && node.op->view(call[0].tensor().layout(), call.attrs,
                                     to_shape(graph.type(node.result()).shape))) {
    return true;
  }
  // A view can repeat a few elements without end, and compiling must not take that long.
  const auto is_vast = [](const Value& x) {
    return x.tensor().layout().bytes() > std::max(kVastBytes, x.tensor().storage()->bytes);
  };
  if (std::ranges::any_of(call.inputs, is_vast)) return false;
  // A back end may convolve in integers, so it must see those of a filter.
  const bool is_filter =
      node.is(ops::dequantize) && call[0].rank() > 2 && call[0].tensor().size() > 1;
  if (extent == Folding::small) return bytes <= kSmallBytes && !is_filter;
  int64_t source_bytes = 0;
  for (const Value& input : call.inputs)
    source_bytes += input.tensor().layout().without_repeats().bytes();
  return is_compact(graph, node, source_bytes);
}

// Gives nothing for a bad index, which is an error only if its branch or loop comes to run.
Values try_evaluate(const Call& call) try {
  poll_interrupt();
  const Scope evaluate(eager_builder());
  Values results = emit(call);
  for (Value& result : results) result = frozen_in_place(result);
  return results;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::index) throw;
  return {};
}

}  // namespace

Value frozen_in_place(const Value& result) {
  const Tensor& tensor = result.tensor();
  wait_if_pending(tensor.device(), {&tensor, 1});
  Access& access = tensor.storage()->access;
  if (access == Access::frozen) return result;
  access = Access::frozen;  // New, so nobody else has it.
  return interned(tensor);
}

GraphPtr restore_weights(const Graph& graph) {
  const auto is_stored = [](const Node& node) { return node.op->is_packing; };
  if (std::ranges::none_of(graph.nodes(), is_stored)) return graph.shared_from_this();
  return rewrite(graph, [&](Rewriter&, const Node& node) -> Values {
    if (!is_stored(node)) return {};
    return {as_node(try_evaluate({node.op, {*graph.constant(node.inputs[0])}, node.attrs})[0])};
  });
}

bool is_compact(const Graph& graph, const Node& node) {
  int64_t source_bytes = 0;
  for (ValueId id : node.inputs) source_bytes += stored_bytes(graph, id);
  return is_compact(graph, node, source_bytes);
}

Values fold_small(const Graph& graph, const Node& node) {
  if (!node.is_constant) return {};
  Call call{node.op, {}, node.attrs};
  for (ValueId id : node.inputs) {
    if (!graph.constant(id)) return {};
    call.inputs.push_back(*graph.constant(id));
  }
  return is_worth_folding(graph, node, call, Folding::small) ? try_evaluate(call) : Values();
}

GraphPtr fold_constants(const Graph& graph, Folding extent) {
  // Constants stay bare tensors until a kept node needs them, and are dropped after their last use.
  std::vector<int> pending = graph.use_counts();
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> Values {
    if (node.is(ops::constant)) return {node.attrs["value"].tensor()};
    Call call = rewriter.translate(node);
    for (ValueId id : node.inputs) {
      if (--pending[id] == 0) rewriter[id] = {};
    }
    Values results;
    if (node.is_constant && std::ranges::none_of(call.inputs, &Value::is_traced) &&
        is_worth_folding(graph, node, call, extent))
      results = try_evaluate(call);
    if (results.empty()) {
      for (Value& input : call.inputs) input = as_node(input);
      return emit(std::move(call));
    }
    return results;
  });
}

}  // namespace alnico
