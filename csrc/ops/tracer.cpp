#include "ops/tracer.h"

#include <set>

namespace alnico::ops {

Types types_of(const Values& values) {
  Types types;
  for (const Value& value : values) types.push_back(value.type());
  return types;
}

void Tracer::trace(const Types& arguments, Body body, const Values& carried) {
  Region& region = regions_.emplace_back(Region{std::make_shared<Graph>(Graph::Kind::region), {}});
  Graph& graph = *region.graph;
  const Scope inside(graph);
  Values placeholders;
  for (const Type& type : arguments)
    graph.inputs.push_back(placeholders.emplace_back(graph.placeholder(type)).id());
  region.results = body(placeholders);
  settle(region, carried);
}

void Tracer::unify_results() {
  for (int i = 0; i < std::min(results(0).size(), results(1).size()); ++i) {
    if (!results(0)[i].is_literal() || !results(1)[i].is_literal()) continue;
    const Scope inside(*regions_[0].graph);
    regions_[0].results[i] =
        cast(results(0)[i], Call{&cond, {results(0)[i], results(1)[i]}}.common_dtype());
  }
  settle(regions_[0], regions_[1].results);
  settle(regions_[1], regions_[0].results);
}

void Tracer::require_results(int count) const {
  const int given = regions_.back().results.size();
  if (given != count) fail(ErrorKind::type, "expected ", count, " carried values, got ", given);
}

const Variable* Tracer::first_assigned() const {
  for (const Region& region : regions_) {
    for (const Graph::State& state : region.graph->states()) {
      if (!state.assignments.empty()) return state.variable.get();
    }
  }
  return nullptr;
}

Values Tracer::emit(Call call, Slots slots) {
  Variables assigned;
  const Values captures = gather(assigned);
  for (const Region& region : regions_) {
    const bool is_condition = call.op == &while_loop && call.regions.empty();
    call.regions.push_back(close(region, assigned, captures, slots, is_condition));
  }
  const int count = static_cast<int>(assigned.size());
  for (int i = 0; i < count; ++i) call.inputs.insert(slots.operand + i, assigned[i]);
  call.inputs.append(captures);
  if (call.op == &for_loop || call.op == &dynamic_loop)
    call.attrs.set("carried", slots.result + count);

  const auto run = [&] {
    Values results = alnico::emit(call);
    for (const auto& variable : assigned) {
      assign(variable, results[slots.result]);
      results.erase(slots.result);
    }
    return results;
  };
  // In a trace the node joins the graph even if all its operands are plain tensors.
  Builder* builder = current_scope();
  if (!builder || std::ranges::any_of(call.inputs, &Value::is_traced))
    builder = &builder_for(call.inputs);
  auto* graph = dynamic_cast<Graph*>(builder);
  if (!graph) return run();
  return graph->in_order([&] {
    for (Value& input : call.inputs) input = graph->adopt(input);
    return run();
  });
}

void Tracer::settle(Region& region, const Values& models) {
  const Scope inside(*region.graph);
  for (int i = 0; i < std::min(region.results.size(), models.size()); ++i) {
    Value& result = region.results[i];
    if (result.is_literal() && !models[i].is_literal())
      result = cast(result, promote_literal(models[i].dtype(), result.dtype()));
  }
}

Values Tracer::gather(Variables& assigned) {
  for (Region& region : regions_) {
    for (Value& result : region.results) result = region.graph->adopt(result);
  }
  Values captures;
  std::set<std::pair<const void*, ValueId>> seen;
  for (const bool assigns : {true, false}) {
    for (const Region& region : regions_) {
      for (const auto& [variable, initial, assignments] : region.graph->states()) {
        if (assignments.empty() == assigns || !seen.emplace(variable.get(), -1).second) continue;
        assigns ? assigned.push_back(variable) : captures.push_back(variable);
      }
    }
  }
  for (const Region& region : regions_) {
    for (const Value& outer : region.graph->captures()) {
      if (seen.emplace(outer.graph().get(), outer.id()).second) captures.push_back(outer);
    }
  }
  return captures;
}

GraphPtr Tracer::close(const Region& region, const Variables& assigned, const Values& captures,
                       Slots slots, bool is_condition) {
  Graph& graph = *region.graph;
  for (const Value& result : region.results) graph.outputs.push_back(result.id());
  for (const auto& variable : assigned) {
    graph.inputs.insert(graph.inputs.begin() + slots.input++, graph.state(variable).initial);
    if (!is_condition) {
      const size_t at = std::min<size_t>(slots.result++, graph.outputs.size());
      graph.outputs.insert(graph.outputs.begin() + at, graph.read(variable).id());
    } else if (!graph.state(variable).assignments.empty()) {
      fail(ErrorKind::value, "a loop's condition must not assign to variable '", variable->name,
           "'");
    }
  }
  for (const Value& outer : captures) graph.inputs.push_back(graph.adopt(outer).id());
  graph.close();
  return region.graph;
}

}  // namespace alnico::ops
