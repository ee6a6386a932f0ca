// Gradients of branches and loops. Each runs its body again, so the forward node keeps nothing.
#include "ops/control.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/shape.h"
#include "passes/differentiate.h"
#include "passes/rewriter.h"

namespace alnico {
namespace {

Values inline_region(const Graph& region, const Values& arguments) {
  Values nodes;
  for (const Value& argument : arguments) nodes.push_back(as_node(argument));
  return replay(region, nodes, *current_scope(), {});
}

Values pull_back_region(const Graph& region, const Backward& b) {
  return pull_back([&](const Values& inputs) { return inline_region(region, inputs); }, b);
}

Values without_nulls(const Values& values) {
  Values present;
  std::ranges::copy_if(values, std::back_inserter(present), [](const Value& x) { return !!x; });
  return present;
}

// Replaces each value that is not null with the next of `source`.
Values refill(Values slots, const Value*& source) {
  for (Value& slot : slots) {
    if (slot) slot = *source++;
  }
  return slots;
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
  for (int i = 0; i < carried; ++i) {
    if (is_kind(b.results[i].dtype(), kInexact))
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

    const Values found = pull_back_region(body, step);
    const int first_capture = found.size() - captures.size();
    Values results = found.slice(1, 1 + carried);
    for (int i = 0; i < totals.size(); ++i) {
      if (totals[i]) results.push_back(totals[i] + found[first_capture + i]);
    }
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

}  // namespace

Values differentiate_control(const Backward& b) {
  if (b.op == &ops::cond) return differentiate_cond(b);
  if (b.op == &ops::for_loop) return differentiate_for_loop(b);
  if (b.op->dynamic)
    fail(ErrorKind::type, "this operation has no gradient, since data decide its shapes");
  fail(ErrorKind::type,
       "this operation has no gradient, since its steps are not counted; use for_loop");
}

}  // namespace alnico
