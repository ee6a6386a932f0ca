// Batching branches and loops.
//
// If the items may take different paths, a body runs for all of them as long as one needs it. The
// others then repeat work that is valid: their own last step, or that of an item which takes part.
// So none meets an index out of range or an endless loop that it would not have met alone.
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/indexing.h"
#include "ops/manipulation.h"
#include "ops/reduction.h"
#include "passes/batch.h"

namespace alnico {
namespace {

// A predicate or a count, as a vector.
Value one_for_each(const Batch& batch, int i) {
  return ops::with_shape(batch.mapped(i), {batch.size});
}

Values choose(const Value& for_each_item, const Values& if_true, const Values& if_false) {
  Values chosen;
  for (int i = 0; i < if_true.size(); ++i) {
    const Value spread = ops::along(for_each_item, 0, if_true[i].rank());
    chosen.push_back(ops::where({spread, if_true[i], if_false[i]}));
  }
  return chosen;
}

// Each item that is not active gets the values of one that is.
Batch with_stand_ins(Batch batch, const Value& is_active) {
  const Value own = ops::counting(batch.size);
  const Value last_active = ops::max({ops::where({is_active, own, 0})}, {{"allow_empty", true}});
  const Value sources = ops::where({is_active, own, last_active});
  for (int i = 0; i < batch.values.size(); ++i) {
    if (batch.is_mapped[i]) batch.values[i] = ops::take({batch.values[i], sources});
  }
  return batch;
}

Batch batch_cond(const Call& call, const Batch& operands) {
  const Batch captures = operands.slice(1, call.inputs.size());
  if (!operands.is_mapped[0]) {
    Flags flags = affected_outputs(*call.regions[0], captures.is_mapped, Influence::values);
    const Flags others = affected_outputs(*call.regions[1], captures.is_mapped, Influence::values);
    std::ranges::transform(flags, others, flags.begin(), std::logical_or());
    const auto side = [&](int i) {
      return batch_graph(*call.regions[i], captures).mapped_as(flags);
    };
    return {ops::branch(
                call[0], [&] { return side(0); }, [&] { return side(1); }),
            flags, operands.size};
  }

  const auto side = [&](const Graph& region, const Value& is_taken) {
    const auto run = [&] {
      return batch_graph(region, with_stand_ins(captures, is_taken)).all_mapped();
    };
    const auto skip = [&] {
      Values zeros;
      for (ValueId id : region.outputs) {
        const auto& [dtype, shape] = region.type(id);
        zeros.push_back(ops::zeros({dtype, ops::joined({operands.size}, shape)}));
      }
      return zeros;
    };
    return ops::branch(ops::any({is_taken}), run, skip);
  };
  const Value predicate = one_for_each(operands, 0);
  const Values if_true = side(*call.regions[0], predicate);
  const Values if_false = side(*call.regions[1], ops::logical_not({predicate}));
  return mapped_batch(choose(predicate, if_true, if_false), operands.size);
}

// The loop carries what each item's latest step started from, what it gave, and who goes on.
Values while_any(const Call& call, const Batch& operands, int count) {
  const Dim& size = operands.size;
  const Values initial = operands.slice(0, count).all_mapped();
  const Batch given =
      chained(mapped_batch(initial, size), operands.slice(count, call.inputs.size()));
  const Value takes_part = one_for_each(batch_graph(*call.regions[0], given), 0);
  const Batch start = with_stand_ins(given, takes_part);
  const Batch captures = start.slice(count, call.inputs.size());

  const auto run = [&](int region, const Values& state) {
    return batch_graph(*call.regions[region], chained(mapped_batch(state, size), captures));
  };
  const auto body = [&](const Values& carried) {
    const Values before = carried.slice(0, count), after = run(1, before).all_mapped();
    const Value goes_on = one_for_each(run(0, after), 0);
    return chained(choose(goes_on, after, before), after, Values{ops::any({goes_on})});
  };
  const Values last = ops::loop_while(
      [](const Values& carried) { return Values{carried.back()}; }, body,
      chained(start.values.slice(0, count), initial, Values{ops::any({takes_part})}));
  return choose(takes_part, last.slice(count, 2 * count), initial);
}

Batch batch_while_loop(const Call& call, const Batch& operands) {
  const Graph &condition = *call.regions[0], &body = *call.regions[1];
  const int count = static_cast<int>(body.outputs.size());
  Flags inputs = operands.is_mapped;
  const Flags flags = affected_in_loop(body, inputs, 0, count, Influence::values);
  if (affected_outputs(condition, inputs, Influence::values)[0])
    return mapped_batch(while_any(call, operands, count), operands.size);

  const auto run = [&](const Graph& region, const Values& state) {
    const Batch captures = operands.slice(count, call.inputs.size());
    return batch_graph(region, chained(Batch{state, flags, operands.size}, captures));
  };
  return {ops::loop_while([&](const Values& state) { return run(condition, state).values; },
                          [&](const Values& state) { return run(body, state).mapped_as(flags); },
                          operands.slice(0, count).mapped_as(flags)),
          flags, operands.size};
}

// For counts that differ. Such a loop has no sequences, and stacks nothing.
Values for_longest(const Call& call, const Batch& operands) {
  const Dim& size = operands.size;
  const int count = ops::LoopOperands(call.attrs).carried_count();
  const Values initial = operands.slice(1, 1 + count).all_mapped();
  const Value given_steps = one_for_each(operands, 0), takes_part = ops::less({0, given_steps});
  const Batch start =
      with_stand_ins(chained(mapped_batch(chained(Values{given_steps}, initial), size),
                             operands.slice(1 + count, call.inputs.size())),
                     takes_part);
  const Value last_step = start.values[0] - 1;

  const auto body = [&](const Values& arguments) {
    const Value step = ops::minimum({arguments[0], last_step});
    const Value index = call.attr("reverse").flag() ? last_step - step : step;
    const Values before = arguments.slice(1, 1 + count);
    const Batch inputs = chained(mapped_batch(chained(Values{index}, before), size),
                                 start.slice(1 + count, call.inputs.size()));
    const Values after = batch_graph(*call.regions[0], inputs).all_mapped();
    return chained(choose(ops::less({step, last_step}), after, before), after);
  };
  const Value longest = ops::maximum({ops::max({given_steps}, {{"allow_empty", true}}), 0});
  const Values last =
      ops::loop_for(0, longest, 1, body, chained(start.values.slice(1, 1 + count), initial));
  return choose(takes_part, last.slice(count, 2 * count), initial);
}

// In sequences and stacked results, the steps come before the items.
Values with_first_axes_swapped(const Batch& batch) {
  Values values = batch.values;
  for (int i = 0; i < values.size(); ++i) {
    if (batch.is_mapped[i]) values[i] = ops::swapaxes({values[i]}, {{"first", 0}, {"second", 1}});
  }
  return values;
}

Batch batch_for_loop(const Call& call, const Batch& operands) {
  const ops::LoopOperands parts(call.attrs);
  if (parts.carried > 0 && operands.is_mapped[0])
    return mapped_batch(for_longest(call, operands), operands.size);

  const int count = parts.carried_count(), total = call.inputs.size();
  Flags inputs = chained(Flags{false}, flags_between(operands.is_mapped, parts.carried, total));
  const Flags flags = affected_in_loop(*call.regions[0], inputs, 1, count, Influence::values);
  const auto body = [&](const Values& arguments) {
    const Values all = chained(arguments, call.inputs.slice(parts.captures, total));
    return batch_graph(*call.regions[0], {all, inputs, operands.size}).mapped_as(flags);
  };
  const Batch results{
      loop_like(call, operands.slice(parts.carried, parts.sequences).mapped_as(flags),
                with_first_axes_swapped(operands.slice(parts.sequences, parts.captures)), body),
      flags, operands.size};
  const Values stacked = with_first_axes_swapped(results.slice(count, flags.size()));
  return {chained(results.values.slice(0, count), stacked), flags, operands.size};
}

}  // namespace

Batch batch_control(const Call& call, const Batch& operands) {
  if (call.op == &ops::cond) return batch_cond(call, operands);
  return call.op == &ops::while_loop ? batch_while_loop(call, operands)
                                     : batch_for_loop(call, operands);
}

}  // namespace alnico
