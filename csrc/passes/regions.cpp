#include "passes/regions.h"

#include "ops/gradient.h"
#include "passes/rewriter.h"

namespace alnico {

Flags are_present(const Values& values) {
  Flags flags;
  for (const Value& value : values) flags.push_back(!!value);
  return flags;
}

Values without_nulls(const Values& values) {
  Values present;
  std::ranges::copy_if(values, std::back_inserter(present), [](const Value& x) { return !!x; });
  return present;
}

Values refill(Values slots, const Value*& source) {
  for (Value& slot : slots) {
    if (slot) slot = *source++;
  }
  return slots;
}

GraphPtr make_region(const Types& arguments, ops::Body body) {
  const auto region = std::make_shared<Graph>();
  const Scope inside(*region);
  Values inputs;
  for (const Type& type : arguments)
    region->inputs.push_back(inputs.emplace_back(region->placeholder(type)).id());
  for (const Value& result : body(inputs)) region->outputs.push_back(region->adopt(result).id());
  return region;
}

Values inline_region(const Graph& region, const Values& arguments) {
  Values nodes;
  for (const Value& argument : arguments) nodes.push_back(as_node(argument));
  return replay(region, nodes, *current_scope(), {});
}

bool has_known_sizes(const Call& call) {
  bool is_known = std::ranges::all_of(call.inputs, all_known, &Value::shape);
  const Node node{call.op, {}, call.attrs, call.regions, {}, {}, false};
  node.for_each_symbol([&](const Dim&) { is_known = false; });
  return is_known;
}

Flags affected_outputs(const Graph& region, const Flags& inputs, Influence influence) {
  const bool is_tangent = influence == Influence::tangents;
  std::vector<bool> is_affected(region.value_count());
  for (int i = 0; i < inputs.size(); ++i) is_affected[region.inputs[i]] = inputs[i];
  for (const Node& node : region.nodes()) {
    if ((is_tangent && node.is(ops::stop_gradient)) ||
        std::ranges::none_of(node.inputs, [&](ValueId id) -> bool { return is_affected[id]; }))
      continue;
    for (ValueId id : node.results)
      is_affected[id] = !is_tangent || is_kind(region.type(id).dtype, kInexact);
  }
  Flags outputs;
  for (ValueId id : region.outputs) outputs.push_back(is_affected[id]);
  return outputs;
}

Flags affected_in_loop(const Graph& body, Flags& inputs, int first, int count,
                       Influence influence) {
  for (;;) {
    Flags outputs = affected_outputs(body, inputs, influence);
    bool has_grown = false;
    for (int i = 0; i < count; ++i) {
      has_grown |= outputs[i] && !inputs[first + i];
      outputs[i] = inputs[first + i] = inputs[first + i] || outputs[i];
    }
    if (!has_grown) return outputs;
  }
}

Values loop_like(const Call& loop, const Values& carried, const Values& sequences, ops::Body body) {
  Types arguments = chained(Types{{DType::int64, {}}}, ops::types_of(carried));
  for (const Value& sequence : sequences) arguments.emplace_back(sequence.type()).shape.erase(0);
  ops::Tracer tracer;
  tracer.trace(arguments, body);
  const Values count = loop.inputs.slice(0, ops::LoopOperands(loop.attrs).carried);
  Call call{loop.op, chained(count, carried, sequences), loop.attrs};
  call.attrs.set("sequences", sequences.size());
  return tracer.emit(call, {.operand = 0, .input = 0, .result = carried.size()});
}

}  // namespace alnico
