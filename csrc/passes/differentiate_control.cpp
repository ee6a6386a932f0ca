// Gradients of branches and loops. Each runs its body again, so the forward node keeps nothing.
#include <ranges>
#include <set>

#include "ir/builtin.h"
#include "ops/control.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/indexing.h"
#include "ops/shape.h"
#include "passes/differentiate.h"
#include "passes/regions.h"
#include "passes/rewriter.h"

namespace alnico {
namespace {

Flags reached_operands(const Call& call, const Flags& results);

// The inputs of a region that a gradient reaches from some of its outputs.
Flags reached_inputs(const Graph& region, const Flags& outputs) {
  std::vector<bool> is_reached(region.value_count());
  const auto reach = [&](ValueId id) { is_reached[id] = is_kind(region.type(id).dtype, kInexact); };
  for (int i = 0; i < outputs.size(); ++i) {
    if (outputs[i]) reach(region.outputs[i]);
  }
  for (const Node& node : region.nodes() | std::views::reverse) {
    Flags results;
    for (ValueId id : node.results) results.push_back(is_reached[id]);
    if (!results.contains(true) || node.is(ops::stop_gradient)) continue;
    const Flags operands = reached_operands(region.call(node), results);
    for (int i = 0; i < operands.size(); ++i) {
      if (operands[i]) reach(node.inputs[i]);
    }
  }
  Flags inputs;
  for (ValueId id : region.inputs) inputs.push_back(is_reached[id]);
  return inputs;
}

// The same for a loop's body, after as many steps as it takes. It adds to `outputs` the carried
// values that a later step needs.
Flags reached_in_loop(const Graph& body, int carried, Flags& outputs) {
  for (;;) {
    Flags inputs = reached_inputs(body, outputs);
    bool has_grown = false;
    for (int i = 0; i < carried; ++i) {
      has_grown |= inputs[1 + i] && !outputs[i];
      outputs[i] = inputs[1 + i] = inputs[1 + i] || outputs[i];  // There may be no step at all.
    }
    if (!has_grown) return inputs;
  }
}

Flags reached_operands(const Call& call, const Flags& results) {
  Flags operands(call.inputs.size(), true);
  if (call.op == &ops::cond) {
    const Flags if_true = reached_inputs(*call.regions[0], results);
    const Flags if_false = reached_inputs(*call.regions[1], results);
    for (int i = 0; i < if_true.size(); ++i) operands[1 + i] = if_true[i] || if_false[i];
  } else if (call.op == &ops::for_loop) {
    const ops::LoopOperands parts(call.attrs);
    Flags outputs = results;
    const Flags inputs = reached_in_loop(*call.regions[0], parts.carried_count(), outputs);
    std::copy(inputs.begin() + 1, inputs.end(), operands.begin() + parts.carried);
  }
  return operands;
}

// A value that the loss ignores must get no cotangent. Zeros would turn into NaN wherever they meet
// an infinite slope.
Backward without_unreached(Backward b) {
  const Flags is_reached = reached_operands(b, are_present(b.cotangents));
  for (int i = 0; i < b.wanted.size(); ++i) b.wanted[i] = b.wanted[i] && is_reached[i];
  return b;
}

// The cotangents of a region's wanted inputs. Those of the last ones are added to any `totals`,
// which lets lookups scatter into those in place.
Values pull_back_region(const Graph& region, Backward b, const Values& totals = {}) {
  b.cotangents.append(totals);
  const auto with_last_inputs = [&](const Values& inputs) {
    Values results = inline_region(region, inputs);
    results.append(inputs.slice(inputs.size() - totals.size(), inputs.size()));
    return results;
  };
  return or_zeros(pull_back(with_last_inputs, b), b);
}

Values differentiate_cond(const Backward& b) {
  Backward inner = b;
  inner.inputs.erase(0);
  inner.wanted.erase(0);
  const auto side = [&](int i) { return without_nulls(pull_back_region(*b.regions[i], inner)); };
  const Values found = ops::branch(b[0], [&] { return side(0); }, [&] { return side(1); });
  Values cotangents;
  for (int i = 0, next = 0; i < b.inputs.size(); ++i)
    cotangents.push_back(b.wanted[i] ? found[next++] : Value());
  return cotangents;
}

// Runs the loop once more, keeping what each step starts from, and then goes through those
// backwards.
Values differentiate_for_loop(const Backward& b) {
  const Graph& body = *b.regions[0];
  const ops::LoopOperands parts(b.attrs);
  const int carried = parts.carried_count(), total = b.inputs.size();
  const bool reverse = b.attr("reverse").flag();
  const Dim count =
      b.attr("count").is_none()
          ? ops::read_size({ops::maximum({ops::reshape({b[0]}, {{"shape", Dims{}}}), 0})}).size(0)
          : b.attr("count").dim();
  const Values captures = b.inputs.slice(parts.captures, total);
  Values sequences = {ops::iota({}, {{"count", count}})};
  sequences.append(b.inputs.slice(parts.sequences, parts.captures));
  const auto arguments_of = [&](const Values& state, const Values& slices) {
    Values arguments = {slices[0]};
    arguments.append(state);
    arguments.append(slices.slice(1, slices.size()));
    arguments.append(captures);
    return arguments;
  };

  const auto forward = [&](const Values& all) {
    const Values state = all.slice(0, carried);
    Values next = inline_region(body, arguments_of(state, all.slice(carried, all.size())));
    next.resize(carried);
    next.append(state);
    return next;
  };
  const Values history =
      ops::loop_over(forward, b.inputs.slice(parts.carried, parts.sequences), sequences, reverse)
          .slice(carried, 2 * carried);

  // Going back, the loop carries the cotangents of the state and the totals for the captures.
  Values of_state(carried), of_captures(captures.size());
  Flags is_reached = are_present(b.cotangents);
  reached_in_loop(body, carried, is_reached);
  for (int i = 0; i < carried; ++i) {
    if (is_reached[i])
      of_state[i] = b.cotangents[i] ? b.cotangents[i] : ops::zeros_like(b.results[i]);
  }
  for (int i = 0; i < captures.size(); ++i) {
    if (b.wanted[parts.captures + i]) of_captures[i] = ops::zeros_like(captures[i]);
  }
  const Values of_stacked = b.cotangents.slice(carried, b.cotangents.size());

  const auto backward = [&](const Values& all) {
    const Value* next = all.data();
    Backward step{{b.op, {}}, {}, refill(of_state, next), {false}};
    const Values totals = refill(of_captures, next);
    const Values state = refill(history, next);
    step.inputs = arguments_of(state, refill(sequences, next));
    step.cotangents.append(refill(of_stacked, next));
    for (int i = parts.carried; i < total; ++i)
      step.wanted.push_back(i < parts.sequences ? !!of_state[i - parts.carried] : b.wanted[i]);

    const Values found = pull_back_region(body, step, totals);
    const int first_capture = found.size() - captures.size();
    Values results = found.slice(1, 1 + carried);
    results.append(found.slice(first_capture, found.size()));
    results.append(found.slice(1 + carried, first_capture));
    return without_nulls(results);
  };
  Values initial = of_state, read = history;
  initial.append(of_captures);
  read.append(sequences);
  read.append(of_stacked);
  const Values found =
      ops::loop_over(backward, without_nulls(initial), without_nulls(read), !reverse);

  const Value* next = found.data();
  Values cotangents(parts.carried);
  cotangents.append(refill(of_state, next));
  of_captures = refill(of_captures, next);
  for (int i = parts.sequences; i < parts.captures; ++i)
    cotangents.push_back(b.wanted[i] ? *next++ : Value());
  cotangents.append(of_captures);
  return cotangents;
}

// The tables that a loop's body derives from its captures alone and then looks up, as in
// `(2 * xs)[i]`. They come from operations that cannot fail, so they may move out of the loop.
std::vector<ValueId> derived_tables(const Graph& body, int capture_count) {
  std::vector<bool> is_invariant(body.value_count());
  for (ValueId id : std::span(body.inputs).last(capture_count)) is_invariant[id] = true;
  std::set<ValueId> tables;
  for (const Node& node : body.nodes()) {
    if (node.is(ops::take) || node.is(ops::take_along_axis)) {
      const Node& source = body.producer(node.inputs[0]);
      if (is_invariant[node.inputs[0]] && !source.is(ops::placeholder) && !source.is_constant)
        tables.insert(node.inputs[0]);
    }
    const bool cannot_fail =
        node.op->view || node.op->elementwise || node.is(ops::astype) || node.is(ops::constant);
    if (cannot_fail && node.size_sources.empty() &&
        std::ranges::all_of(node.inputs, [&](ValueId id) { return is_invariant[id]; }))
      is_invariant[node.result()] = true;
  }
  return {tables.begin(), tables.end()};
}

// The same loop, with those tables computed before it and captured.
Values loop_after_tables(Call loop, int capture_count, const std::vector<ValueId>& tables) {
  const GraphPtr body = loop.regions[0];
  Rewriter before(*body, *current_scope());
  for (int i = 1; i <= capture_count; ++i)
    before[body->inputs[body->inputs.size() - i]] = loop[loop.inputs.size() - i];
  loop.inputs.append(before.run(tables));

  const auto rest = std::make_shared<Graph>();
  Rewriter inside(*body, *rest);
  for (const std::vector<ValueId>* given : {&body->inputs, &tables}) {
    for (ValueId id : *given)
      rest->inputs.push_back((inside[id] = rest->placeholder(body->type(id))).id());
  }
  for (const Value& output : inside.run(body->outputs))
    rest->outputs.push_back(rest->adopt(output).id());
  loop.regions = {rest};
  return emit(std::move(loop));
}

// Each step would otherwise pass a whole table's cotangent back to the captures.
Values differentiate_with_tables_outside(const Backward& b) {
  const int capture_count = b.inputs.size() - ops::LoopOperands(b.attrs).captures;
  const std::vector<ValueId> tables = derived_tables(*b.regions[0], capture_count);
  if (tables.empty()) return differentiate_for_loop(b);
  const auto loop = [&](const Values& inputs) {
    return loop_after_tables({b.op, inputs, b.attrs, b.regions}, capture_count, tables);
  };
  return pull_back(loop, b);
}

}  // namespace

Values differentiate_control(const Backward& b) {
  if (b.op == &ops::cond || b.op == &ops::for_loop) {
    const Backward reached = without_unreached(b);
    if (!reached.wanted.contains(true)) return {};
    return b.op == &ops::cond ? differentiate_cond(reached)
                              : differentiate_with_tables_outside(reached);
  }
  if (b.op->dynamic)
    fail(ErrorKind::type, "this operation has no gradient, since data decide its shapes");
  fail(ErrorKind::type,
       "this operation has no gradient, since its steps are not counted; use for_loop");
}

}  // namespace alnico
