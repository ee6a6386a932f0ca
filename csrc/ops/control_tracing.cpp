// Branches and loops whose bodies are written as functions.
#include "ops/elementwise.h"
#include "ops/tracer.h"

namespace alnico::ops {
namespace {

Value concrete(const Value& value) {
  return value.is_literal() ? cast(value, value.dtype()) : value;
}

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
