// From bodies written as functions to the regions of a branch or loop.
#include <set>

#include "ir/graph.h"
#include "ops/control.h"
#include "ops/elementwise.h"

namespace alnico::ops {
namespace {

Value concrete(const Value& value) {
  return value.is_literal() ? cast(value, value.dtype()) : value;
}

// Traces the bodies of one node. A variable that any of them assigns becomes one more result, and
// in a loop one more carried value; one that is only read becomes a capture.
class Tracer {
 public:
  // Literals among the body's first results take the types of `carried`.
  void trace(const Types& arguments, Body body, const Values& carried = {}) {
    Region& region =
        regions_.emplace_back(Region{std::make_shared<Graph>(Graph::Kind::region), {}});
    Graph& graph = *region.graph;
    const Scope inside(graph);
    Values placeholders;
    for (const Type& type : arguments)
      graph.inputs.push_back(placeholders.emplace_back(graph.placeholder(type)).id());
    region.results = body(placeholders);
    settle(region, carried);
  }

  // Gives the literals among each branch's results the types of the other's.
  void unify_results() {
    for (int i = 0; i < std::min(results(0).size(), results(1).size()); ++i) {
      if (!results(0)[i].is_literal() || !results(1)[i].is_literal()) continue;
      const Scope inside(*regions_[0].graph);
      regions_[0].results[i] =
          cast(results(0)[i], Call{&cond, {results(0)[i], results(1)[i]}}.common_dtype());
    }
    settle(regions_[0], regions_[1].results);
    settle(regions_[1], regions_[0].results);
  }

  const Values& results(int region) const { return regions_[region].results; }

  void require_results(int count) const {
    const int given = regions_.back().results.size();
    if (given != count) fail(ErrorKind::type, "expected ", count, " carried values, got ", given);
  }

  // Where the assigned variables join the node's operands, the regions' inputs, and the results.
  struct Slots {
    int operand, input, result;
  };

  Values emit(Call call, Slots slots) {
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

 private:
  struct Region {
    std::shared_ptr<Graph> graph;
    Values results;
  };

  static void settle(Region& region, const Values& models) {
    const Scope inside(*region.graph);
    for (int i = 0; i < std::min(region.results.size(), models.size()); ++i) {
      Value& result = region.results[i];
      if (result.is_literal() && !models[i].is_literal())
        result = cast(result, promote_literal(models[i].dtype(), result.dtype()));
    }
  }

  // Lists what the regions assign, and returns all else that they take from outside.
  Values gather(Variables& assigned) {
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

  static GraphPtr close(const Region& region, const Variables& assigned, const Values& captures,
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

  std::vector<Region> regions_;
};

// Makes the values concrete, and lists their types after `types`.
Types arguments_for(Values& values, Types types = {}) {
  for (Value& value : values) types.push_back((value = concrete(value)).type());
  return types;
}

std::optional<Dim> as_size(const Value& bound) {
  require_kind("bounds and a step", bound.dtype(), kInteger);
  if (!bound.is_literal()) return std::nullopt;
  return bound.tensor() ? *cast(bound, DType::int64).tensor().data<int64_t>()
                        : bound.unknown_size();
}

}  // namespace

Values branch(const Value& predicate, FunctionRef<Values()> if_true, FunctionRef<Values()> if_false,
              bool dynamic) {
  Tracer tracer;
  tracer.trace({}, [&](const Values&) { return if_true(); });
  tracer.trace({}, [&](const Values&) { return if_false(); });
  tracer.unify_results();
  dynamic = dynamic && !std::ranges::equal(tracer.results(0), tracer.results(1), {}, &Value::type,
                                           &Value::type);
  return tracer.emit({dynamic ? &dynamic_cond : &cond, {concrete(predicate)}}, {1, 0, 0});
}

Values loop_dynamic(Body body, const Values& initial) {
  Values carried = initial;
  Types arguments = arguments_for(carried);
  const int count = carried.size();
  for (;;) {
    Tracer tracer;
    tracer.trace(arguments, body, carried);
    bool is_settled = true;
    for (int i = 0; i < std::min(count, tracer.results(0).size()); ++i) {
      const Dims& next = tracer.results(0)[i].shape();
      for (int axis = 0; axis < std::min(next.size(), arguments[i].rank()); ++axis) {
        Dim& size = arguments[i].shape[axis];
        if (size == next[axis] || size != carried[i].size(axis)) continue;
        size = Dim::fresh();
        is_settled = false;
      }
    }
    if (is_settled) return tracer.emit({&dynamic_loop, carried}, {count, count, count});
  }
}

Values loop_while(Body condition, Body body, const Values& initial) {
  Values carried = initial;
  const Types arguments = arguments_for(carried);
  const int count = carried.size();
  Tracer tracer;
  tracer.trace(arguments, condition);
  tracer.trace(arguments, body, carried);
  tracer.require_results(count);
  return tracer.emit({&while_loop, carried}, {count, count, count});
}

Values loop_for(const Value& start, const Value& stop, const Value& step, Body body,
                const Values& initial) {
  const auto first = as_size(start), last = as_size(stop), stride = as_size(step);
  if (stride == 0) fail(ErrorKind::value, "the step must not be zero");
  const auto wide = [](const Value& x) { return x.is_literal() ? x : cast(x, DType::int64); };
  Values carried = initial;
  const int count = carried.size();
  Tracer tracer;
  const auto numbered = [&](Values arguments) {
    if (stride != 1) arguments[0] = arguments[0] * wide(step);
    if (first != 0) arguments[0] = arguments[0] + wide(start);
    return body(arguments);
  };
  const Types arguments = arguments_for(carried, {{DType::int64, {}}});
  tracer.trace(arguments, numbered, carried);
  tracer.require_results(count);

  Call call{&for_loop, carried};
  if (first && last && stride) {
    call.attrs.set("count", alnico::max(0 - floor_div(*first - *last, *stride), 0));
  } else {
    call.inputs.insert(0, -floor_divide({wide(start) - wide(stop), wide(step)}));
  }
  return tracer.emit(call, {call.inputs.size(), count + 1, count});
}

Values loop_over(Body body, const Values& initial, const Values& sequences, bool reverse) {
  if (sequences.empty()) fail(ErrorKind::type, "expected at least one sequence");
  Values operands = initial;
  Types arguments = arguments_for(operands, {{DType::int64, {}}});
  for (const Value& sequence : sequences) {
    require_rank("a sequence", sequence, 1);
    arguments.emplace_back(sequence.type()).shape.erase(0);
  }
  Tracer tracer;
  tracer.trace(
      arguments, [&](const Values& all) { return body(all.slice(1, all.size())); }, operands);
  operands.append(sequences);
  const Attrs attrs = {
      {"count", sequences[0].size(0)}, {"sequences", sequences.size()}, {"reverse", reverse}};
  return tracer.emit({&for_loop, operands, attrs},
                     {initial.size(), initial.size() + 1, initial.size()});
}

}  // namespace alnico::ops
