// A gradient rule is linear in the cotangents, and is the transpose of the map that takes tangents
// forward. So a node's tangents are the gradient of its own gradient by those cotangents, whose
// values then drop out as dead code.
#include "passes/tangents.h"

#include "ir/origin.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "passes/calls.h"
#include "passes/differentiate.h"
#include "passes/rewriter.h"

namespace alnico {
namespace {

// Here a null tangent is zero, and is never computed with. Zeros would turn into NaN wherever they
// meet an infinite slope.
struct Duals {
  Values values, tangents;

  Duals slice(int first, int last) const {
    return {values.slice(first, last), tangents.slice(first, last)};
  }
  void append(const Duals& other) {
    values.append(other.values);
    tangents.append(other.tangents);
  }
  // With a tangent for just the chosen values.
  Duals only(const Flags& chosen) const {
    Duals result = *this;
    for (int i = 0; i < values.size(); ++i) {
      if (chosen[i] != !!tangents[i])
        result.tangents[i] = chosen[i] ? ops::zeros_like(values[i]) : Value();
    }
    return result;
  }
  // As one list, and the same arrangement of the next values from such a list.
  Values packed() const { return chained(values, without_nulls(tangents)); }
  Duals unpacked(const Value*& source) const {
    Values own = refill(values, source);
    return {std::move(own), refill(tangents, source)};
  }
};

Values sweep_forward(Graph& graph, const Values& outputs, const Duals& sources);

Duals push_forward(FunctionRef<Values(const Values&)> function, Duals inputs) {
  auto& graph = static_cast<Graph&>(*current_scope());
  Duals sources;
  // Copies tell apart inputs that are one value, and uses of them elsewhere.
  for (int i = 0; i < inputs.values.size(); ++i) {
    if (!inputs.tangents[i]) continue;
    inputs.values[i] = ops::copy({as_node(inputs.values[i])});
    sources.append(inputs.slice(i, i + 1));
  }
  Values results = function(inputs.values);
  for (Value& result : results) result = graph.adopt(result);
  return {results, sweep_forward(graph, results, sources)};
}

Duals push_forward(const Graph& region, const Duals& inputs) {
  return push_forward([&](const Values& x) { return inline_region(region, x); }, inputs);
}

// Puts values at the chosen positions, and nulls elsewhere.
Values placed(const Flags& chosen, const Value* source) {
  Values values;
  for (bool is_chosen : chosen) values.push_back(is_chosen ? *source++ : Value());
  return values;
}

// For a branch or a checkpoint, whose regions take just its captures.
Values through_bodies(const Call& call, const Duals& operands, Flags wanted) {
  const bool is_branch = call.op == &ops::cond;
  const Duals captures = operands.slice(is_branch, call.inputs.size());
  Flags affected(wanted.size(), false);
  for (const GraphPtr& region : call.regions) {
    const Flags own =
        affected_outputs(*region, are_present(captures.tangents), Influence::tangents);
    std::ranges::transform(affected, own, affected.begin(), std::logical_or());
  }
  std::ranges::transform(wanted, affected, wanted.begin(), std::logical_and());
  if (!wanted.contains(true)) return Values(wanted.size());
  const auto side = [&](int i) {
    return without_nulls(push_forward(*call.regions[i], captures).only(wanted).tangents);
  };
  const auto first = [&] { return side(0); };
  const Values found =
      is_branch ? ops::branch(call[0], first, [&] { return side(1); }) : checkpointed(first);
  return placed(wanted, found.data());
}

Values through_while_loop(const Call& call, const Duals& operands) {
  const Graph& body = *call.regions[1];
  const int count = static_cast<int>(body.outputs.size());
  Flags inputs = are_present(operands.tangents);
  const Flags flags = affected_in_loop(body, inputs, 0, count, Influence::tangents);
  const Duals initial = operands.slice(0, count).only(flags);
  const Duals captures = operands.slice(count, call.inputs.size());
  const auto condition = [&](const Values& carried) {
    return inline_region(*call.regions[0], chained(carried.slice(0, count), captures.values));
  };
  const auto step = [&](const Values& carried) {
    const Value* next = carried.data();
    return push_forward(body, chained(initial.unpacked(next), captures)).only(flags).packed();
  };
  return placed(flags, ops::loop_while(condition, step, initial.packed()).data() + count);
}

Values through_for_loop(const Call& call, const Duals& operands) {
  const Graph& body = *call.regions[0];
  const ops::LoopOperands parts(call.attrs);
  const int count = parts.carried_count(), total = call.inputs.size();
  Flags inputs = chained(Flags{false}, are_present(operands.tangents.slice(parts.carried, total)));
  const Flags flags = affected_in_loop(body, inputs, 1, count, Influence::tangents);
  const Duals initial = operands.slice(parts.carried, parts.sequences).only(flags);
  const Duals sequences = operands.slice(parts.sequences, parts.captures);
  const auto step = [&](const Values& arguments) {
    const Value* next = arguments.data() + 1;
    Duals all = chained(Duals{{arguments[0]}, {Value()}}, initial.unpacked(next));
    all = chained(all, sequences.unpacked(next), operands.slice(parts.captures, total));
    const Duals results = push_forward(body, all).only(flags);
    return chained(results.slice(0, count).packed(),
                   without_nulls(results.tangents.slice(count, flags.size())));
  };
  return placed(flags, loop_like(call, initial.packed(), sequences.packed(), step).data() + count);
}

// A rule that is not linear has no transpose, and would be taken at cotangents of zero.
void require_linear(const Graph& graph, const Values& found, const Values& cotangents) {
  std::vector<ValueId> ids;
  for (const Value& tangent : without_nulls(found)) ids.push_back(tangent.id());
  const ValueId last = cotangents.back().id();
  const std::vector<int> uses = graph.use_counts(ids, [&](ValueId id) { return id <= last; });
  if (std::ranges::any_of(cotangents, [&](const Value& x) { return uses[x.id()] > 0; }))
    fail(ErrorKind::type, "forward mode needs a backward rule that is linear in its cotangents");
}

Values by_transposing(Graph& graph, const Node& node, const Duals& operands, const Flags& wanted) {
  Backward b{graph.call(node), {}, {}, are_present(operands.tangents)};
  for (int i = 0; i < wanted.size(); ++i) {
    const Value& result = b.results.emplace_back(graph.shared_from_this(), node.results[i]);
    b.cotangents.push_back(wanted[i] ? ops::copy({ops::zeros_like(result)}) : Value());
  }
  const Values terms = operand_cotangents(node, b), cotangents = without_nulls(b.cotangents);
  Values seeds;
  for (int i = 0; i < terms.size(); ++i) {
    if (terms[i]) seeds.push_back(operands.tangents[i]);
  }
  const Values found = reached_gradients(without_nulls(terms), seeds, cotangents);
  if (node.is(ops::custom_vjp)) require_linear(graph, found, cotangents);
  return placed(wanted, found.data());
}

Values through_node(Graph& graph, const Node& node, const Values& given, const Flags& wanted) {
  const Call call = graph.call(node);
  const Duals operands{call.inputs, given};
  if (node.is(ops::cond) || node.is(ops::checkpoint)) return through_bodies(call, operands, wanted);
  if (node.is(ops::while_loop)) return through_while_loop(call, operands);
  if (node.is(ops::for_loop)) return through_for_loop(call, operands);
  if (node.op->gradient || !node.op->decompose || !has_known_sizes(call))
    return by_transposing(graph, node, operands, wanted);
  Types types;
  for (ValueId id : node.results) types.push_back(graph.type(id));
  const auto decomposed = [&](const Values& inputs) {
    return expand({call.op, inputs, call.attrs, call.regions}, types);
  };
  return push_forward(decomposed, operands).tangents;
}

// The outputs and the sources belong to the graph.
Values sweep_forward(Graph& graph, const Values& outputs, const Duals& sources) {
  if (sources.values.empty()) return Values(outputs.size());
  const ValueId first = std::ranges::min(sources.values, {}, &Value::id).id();
  std::vector<ValueId> ids;
  for (const Value& output : outputs) ids.push_back(output.id());
  std::vector<bool> is_needed(graph.value_count() - first);
  for (ValueId id : ids) {
    if (id >= first) is_needed[id - first] = true;
  }
  const int first_node = graph.producer_index(first) + 1;
  const int end_node = static_cast<int>(graph.nodes().size());
  const auto wanted_of = [&](const Node& node) {
    Flags wanted;
    for (ValueId id : node.results)
      wanted.push_back(is_needed[id - first] && is_kind(graph.type(id).dtype, kInexact));
    return wanted;
  };
  for (int i = end_node - 1; i >= first_node; --i) {
    const Node& node = graph.nodes()[i];
    if (node.is(ops::stop_gradient) || !wanted_of(node).contains(true)) continue;
    for (ValueId id : node.inputs) {
      if (id >= first) is_needed[id - first] = true;
    }
  }

  std::vector<Value> found(is_needed.size());
  const auto tangent_of = [&](ValueId id) { return id < first ? Value() : found[id - first]; };
  for (int i = 0; i < sources.values.size(); ++i)
    found[sources.values[i].id() - first] = sources.tangents[i];
  for (int i = first_node; i < end_node; ++i) {
    const Node node = graph.nodes()[i];  // A copy, since the graph grows.
    const Flags wanted = wanted_of(node);
    Values given;
    for (ValueId id : node.inputs) given.push_back(tangent_of(id));
    if (node.is(ops::stop_gradient) || !wanted.contains(true) || !are_present(given).contains(true))
      continue;
    const OriginScope from(derived_origin("tangent", *node.origin));
    try {
      const Values results = through_node(graph, node, given, wanted);
      for (int k = 0; k < results.size(); ++k) {
        Value& total = found[node.results[k] - first];
        if (results[k]) total = total ? total + results[k] : results[k];
      }
    } catch (Error& error) {
      error.add_context(cat("tangent of ", node.op->name));
      add_place(error, *node.origin);
      throw;
    }
  }
  Values results;
  for (ValueId id : ids) results.push_back(tangent_of(id));
  return results;
}

}  // namespace

Values tangents(const Values& outputs, const Values& wrt, const Values& seeds) {
  if (seeds.size() != wrt.size())
    fail(ErrorKind::value, "expected ", wrt.size(), " tangents, got ", seeds.size());
  Graph& graph = graph_to_differentiate(outputs, wrt);
  const Scope inside(graph);
  Duals sources, results;
  for (int i = 0; i < wrt.size(); ++i) {
    const Value& source = sources.values.emplace_back(graph.adopt(wrt[i]));
    sources.tangents.push_back(seed_for(source.type(), seeds[i], "tangent"));
  }
  for (const Value& output : outputs) results.values.push_back(graph.adopt(output));
  results.tangents = sweep_forward(graph, results.values, sources);
  return results.only(Flags(outputs.size(), true)).tangents;
}

}  // namespace alnico
