#include "passes/batch.h"

#include "ir/builtin.h"
#include "ops/arrange.h"
#include "passes/calls.h"
#include "passes/rewriter.h"

namespace alnico {
namespace {

// The operands of a call that names the positions of those that are mapped.
Batch operands_of(const Call& call) {
  Batch batch{call.inputs, Flags(call.inputs.size(), false), call.attr("size").dim()};
  for (int64_t i : call.attr("mapped").integers()) {
    if (i < 0 || i >= call.inputs.size() || call[i].rank() == 0)
      fail(ErrorKind::value, "operand ", i, " has no axis to map over");
    if (surely_differ(call[i].size(0), batch.size))
      fail(ErrorKind::value, "the mapped axes have the sizes ", batch.size, " and ",
           call[i].size(0));
    batch.is_mapped[i] = true;
    batch.values[i] = ops::expecting(call[i], ops::joined({batch.size}, batch.item_shape(i)));
  }
  return batch;
}

// operands...; mapped, size. It hands `batch_graph` a body together with what that captures.
const Op vmap({
    .name = "vmap",
    .inputs = {0, Op::kAnyCount},
    .attributes = {{"mapped", Attr::Kind::integers}, {"size", Attr::Kind::integer}},
    .decompose =
        [](const Call& call) { return batch_graph(*call.regions[0], operands_of(call)).values; },
});

// The same as a node, whose results are all mapped. It holds a composite that has no rule, and
// whose decomposition must wait until its sizes are known.
const Op batched({
    .name = "batched",
    .inputs = {1, Op::kAnyCount},
    .attributes = {{"mapped", Attr::Kind::integers}, {"size", Attr::Kind::integer}},
    .infer = [](Call& call) -> Types {
      const Batch operands = operands_of(call);
      Types items;
      for (int i = 0; i < call.inputs.size(); ++i)
        items.push_back({call[i].dtype(), operands.item_shape(i)});
      Types results = ops::region_results(call, 0, 1, items);
      for (Type& result : results) result.shape.insert(0, operands.size);
      return results;
    },
    .decompose =
        [](const Call& call) {
          return batch_graph(*call.regions[0], operands_of(call)).all_mapped();
        },
    .is_public = true,
});

// The call for one item, as a graph that holds it, or else its decomposition.
GraphPtr item_graph(const Call& call, const Batch& operands, bool decomposes) {
  Types items;
  for (int i = 0; i < call.inputs.size(); ++i)
    items.push_back({call[i].dtype(), operands.item_shape(i)});
  return make_region(items, [&](Values inputs) {
    // A decomposition may depend on the value of a constant.
    for (int i = 0; i < inputs.size(); ++i) {
      const Tensor* constant = call[i].graph()->constant(call[i].id());
      if (constant && !operands.is_mapped[i]) inputs[i] = as_node(*constant);
    }
    const Call item{call.op, inputs, call.attrs, call.regions};
    const Values results = emit(item);
    return decomposes ? expand(item, ops::types_of(results)) : results;
  });
}

Batch batch_composite(const Call& call, const Batch& operands) {
  Call sized = call;
  sized.inputs = {};
  bool is_known = has_known_sizes(sized);
  Shape mapped;
  for (int i = 0; i < call.inputs.size(); ++i) {
    is_known &= all_known(operands.item_shape(i));
    if (operands.is_mapped[i]) mapped.push_back(i);
  }
  const GraphPtr item = item_graph(call, operands, is_known);
  if (is_known) return batch_graph(*item, operands);
  const Attrs attrs = {{"mapped", mapped}, {"size", operands.size}};
  return mapped_batch(emit({&batched, call.inputs, attrs, {item}}), operands.size);
}

// The last resort, for the few primitives that have no rule.
Values one_at_a_time(const Call& call, const Batch& operands) {
  Values sequences;
  for (int i = 0; i < call.inputs.size(); ++i) {
    if (operands.is_mapped[i]) sequences.push_back(call[i]);
  }
  const auto body = [&](const Values& slices) {
    Call item = call;
    for (int i = 0, next = 0; i < call.inputs.size(); ++i) {
      if (operands.is_mapped[i]) item.inputs[i] = slices[next++];
    }
    return emit(std::move(item));
  };
  return ops::loop_over(body, {}, sequences);
}

Batch batch_checkpoint(const Call& call, const Batch& operands) {
  Batch results;
  results.values = checkpointed([&] {
    results = batch_graph(*call.regions[0], operands);
    return results.values;
  });
  return results;
}

// Each item has a cotangent of its own for every argument, so all of those are mapped.
Values batch_custom_vjp(const Call& call, const Batch& operands) {
  const int count = call.attr("arguments").integer();
  const Batch captures = operands.slice(count, call.inputs.size());
  const auto run = [&](int region, const Values& arguments) {
    const Batch inputs = chained(mapped_batch(arguments, operands.size), captures);
    return batch_graph(*call.regions[region], inputs).all_mapped();
  };
  return with_custom_vjp(
      operands.slice(0, count).all_mapped(),
      [&](const Values& arguments) {
        return Forward{run(0, arguments), static_cast<int>(call.attr("results").integer())};
      },
      [&](const Values& given) { return run(1, given); });
}

Batch batch_node(const Node& node, const Call& call, const Batch& operands) {
  if (node.op->dynamic) fail(ErrorKind::type, "the items could give results of different shapes");
  if (node.is_control()) return batch_control(call, operands);
  if (node.is(ops::checkpoint)) return batch_checkpoint(call, operands);
  if (node.is(ops::custom_vjp))
    return mapped_batch(batch_custom_vjp(call, operands), operands.size);
  const Values results = apply_batching_rule(call, operands);
  if (!results.empty()) return mapped_batch(results, operands.size);
  if (node.op->decompose) return batch_composite(call, operands);
  return mapped_batch(one_at_a_time(call, operands), operands.size);
}

}  // namespace

Value Batch::mapped(int i) const {
  return is_mapped[i] ? values[i] : ops::spread_to(values[i], ops::joined({size}, item_shape(i)));
}

Values Batch::all_mapped() const { return mapped_as(Flags(values.size(), true)); }

Values Batch::mapped_as(const Flags& chosen) const {
  Values results = values;
  for (int i = 0; i < values.size(); ++i) {
    if (chosen[i]) results[i] = mapped(i);
  }
  return results;
}

Batch batch_graph(const Graph& graph, const Batch& inputs) {
  Rewriter rewriter(graph, *current_scope());
  std::vector<bool> is_mapped(graph.value_count());
  for (int i = 0; i < inputs.values.size(); ++i) {
    rewriter[graph.inputs[i]] = as_node(inputs.values[i]);
    is_mapped[graph.inputs[i]] = inputs.is_mapped[i];
  }
  const auto rule = [&](Rewriter&, const Node& node) -> Values {
    Flags flags;
    for (ValueId id : node.inputs) flags.push_back(is_mapped[id]);
    if (!flags.contains(true)) return {};
    const Call call = rewriter.translate(node);
    try {
      const Batch results = batch_node(node, call, {call.inputs, flags, inputs.size});
      for (int i = 0; i < node.results.size(); ++i)
        is_mapped[node.results[i]] = results.is_mapped[i];
      return results.values;
    } catch (Error& error) {
      error.add_context(node.op->name);
      throw;
    }
  };
  Batch outputs{rewriter.run(graph.outputs, rule), {}, inputs.size};
  for (ValueId id : graph.outputs) outputs.is_mapped.push_back(is_mapped[id]);
  return outputs;
}

Values map_over(ops::Body body, const Values& operands, const Dim& size) {
  Types items;
  for (const Value& operand : operands) {
    require_rank("a tensor to map over", operand, 1);
    items.emplace_back(operand.type()).shape.erase(0);
  }
  ops::Tracer tracer;
  tracer.trace(items, body);
  if (const Variable* variable = tracer.first_assigned()) {
    fail(ErrorKind::value, "vmap: all items would assign to variable '", variable->name,
         "'; return the value, and for random numbers map over the states of al.random.split");
  }
  return tracer.emit(
      {&vmap, operands, {{"mapped", axis_range(0, operands.size())}, {"size", size}}});
}

}  // namespace alnico
