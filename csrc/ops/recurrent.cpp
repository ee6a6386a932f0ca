#include "ops/recurrent.h"

#include "ir/builder.h"
#include "ops/activation.h"
#include "ops/arrange.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/linalg.h"
#include "ops/manipulation.h"
#include "ops/options.h"
#include "ops/recurrent_cell.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

constexpr EnumValue kActivations[] = {{"none", Activation::none},
                                      {"relu", Activation::relu},
                                      {"tanh", Activation::tanh},
                                      {"sigmoid", Activation::sigmoid},
                                      {"hardsigmoid", Activation::hardsigmoid}};

Cell cell_of(const Op& op) {
  return &op == &lstm_steps ? Cell::lstm : &op == &gru_steps ? Cell::gru : Cell::rnn;
}
int state_count(const Op& op) { return &op == &lstm_steps ? 2 : 1; }
int mask_operand(const Op& op) { return &op == &rnn_steps ? 3 : 4; }

Types infer_steps(Call& call) {
  const Op& op = *call.op;
  const int gates = CellOptions(op, call.attrs).places.size(), mask = mask_operand(op);
  const DType type = call.promote(kFloat);
  require_rank("inputs", call[0], 3, 3);
  require_rank("a recurrent weight", call[1], 2, 2);
  const Dim steps = call[0].size(0), batch = call[0].size(1), units = call[1].size(1);
  require_shape("a recurrent weight", call[1], {units * gates, units});
  require_shape("projected inputs", call[0], {steps, batch, units * gates});
  for (int i = 0; i < state_count(op); ++i) require_shape("a state", call[2 + i], {batch, units});
  if (&op == &gru_steps) require_shape("a reset bias", call[3], {units});
  if (call.inputs.size() > mask) require_shape("a mask", call[mask], {steps, batch, units});
  if (call.inputs.size() > mask + 1) require_shape("a peephole", call[mask + 1], {units * gates});

  Types results(state_count(op), {type, {batch, units}});
  results.resize(2 * state_count(op), {type, {steps, batch, units}});
  return results;
}

Value activated(const CellOptions& options, int index, const Value& x) {
  switch (options.activations[index]) {
    case Activation::none: return x;
    case Activation::relu: return relu({x});
    case Activation::tanh: return tanh({x});
    case Activation::sigmoid: return sigmoid({x});
    default: return hardsigmoid({x}, {{"alpha", options.hardsigmoid_slope}});
  }
}

Values decompose_steps(const Call& call) {
  Values sequences = {call[0]};
  if (const int mask = mask_operand(*call.op); call.inputs.size() > mask)
    sequences.push_back(call[mask]);
  const CellOptions options(*call.op, call.attrs);
  const auto activate = [&](int index, const Value& x) { return activated(options, index, x); };
  RecurrentCell cell{cell_of(*call.op), options.places, activate, call[1]};
  if (cell.kind == Cell::lstm && call.inputs.size() > 5) cell.peephole = call[5];
  if (cell.kind == Cell::gru) {
    cell.reset_bias = call[3];
    cell.resets_after = call.attr("reset_after").flag();
    cell.flips_update = call.attr("flip_update").flag();
  }
  const auto body = [&](const Values& arguments) {
    const int count = state_count(*call.op);
    const Value seen = sequences.size() > 1 ? arguments[0] * arguments.back() : arguments[0];
    Values states = cell.step(arguments.slice(0, count), arguments[count], seen);
    states.append(Values(states));
    return states;
  };
  return loop_over(body, call.inputs.slice(2, 2 + state_count(*call.op)), sequences,
                   call.attr("reverse").flag());
}

std::vector<AttrSpec> cell_attributes(bool resets, std::vector<AttrSpec> more = {}) {
  more.insert(more.end(), {{"reverse", flag, false},
                           {"gates", text, Attr()},
                           {"activations", text, Attr()},
                           {"hardsigmoid_slope", real, 1.0 / 6}});
  if (resets) more.insert(more.end(), {{"reset_after", flag, true}, {"flip_update", flag, false}});
  return more;
}

OpRecord steps(std::string_view name, OpRecord::Arity inputs, bool resets = false) {
  return {.name = name,
          .inputs = inputs,
          .attributes = cell_attributes(resets),
          .infer = infer_steps,
          .decompose = decompose_steps,
          .is_public = true};
}

// Runs one direction of a layer, over a sequence x whose steps come first.
Values run_direction(const Op& op, const Call& call, const Value& x, int direction) {
  const bool is_pair = call.attr("bidirectional").flag();
  const auto operand = [&](std::string_view what, int i, int rank) {
    if (call[i].rank() == 0) return call[i];
    require_rank(what, call[i], rank + is_pair, rank + is_pair);
    if (!is_pair) return call[i];
    require_shape(what, call[i], joined({2}, call[i].shape().slice(1, rank + 1)));
    return at_index(call[i], 0, direction);
  };
  require_rank("a recurrent weight", call[4], 2);
  const Value weight = operand("a recurrent weight", 4, 2);
  const Dim steps = x.size(0), batch = x.size(1), width = weight.size(0), units = weight.size(1);
  const auto shaped = [&](std::string_view what, int i, const Dims& shape) {
    const Value value = operand(what, i, shape.size());
    if (value.rank() == 0) return spread_to(cast(value, x.dtype()), shape);
    require_shape(what, value, shape);
    return value;
  };
  // This direction's channels of a sequence that has both.
  const auto own = [&](const Value& sequence, const Dim& size) {
    if (!is_pair) return sequence;
    require_shape("a sequence", sequence, {steps, batch, size * 2});
    return between(sequence, 2, size * direction, size * (direction + 1));
  };

  Value z = call[1].rank() == 0
                ? own(number(call[1]) == 1 ? x : x * call[1], width)
                : matmul({x, matrix_transpose({shaped("an input weight", 1, {width, x.size(2)})})});
  if (number(call[2]) != 0) z = z + shaped("a bias", 2, {width});

  Values operands = {z, weight};
  for (int i = 0; i < state_count(op); ++i)
    operands.push_back(shaped("a state", 5 + i, {batch, units}));
  if (&op == &gru_steps) operands.push_back(shaped("a reset bias", 6, {units}));
  const bool peeps = &op == &lstm_steps && number(call[7]) != 0;
  if (peeps || number(call[3]) != 1) {
    const bool swaps = call.attr("batch_first").flag();
    const Dims shape = {swaps ? batch : steps, swaps ? steps : batch, units * (1 + is_pair)};
    const Value mask = spread_to(cast(call[3], x.dtype()), shape);
    operands.push_back(own(swaps ? in_order(mask, {1, 0, 2}) : mask, units));
  }
  if (peeps) operands.push_back(shaped("a peephole", 7, {width}));

  Attrs attrs;
  for (const AttrSpec& spec : op.attributes) attrs.set(spec.name, call.attr(spec.name));
  if (is_pair) attrs.set("reverse", direction == 1);
  return emit({&op, std::move(operands), std::move(attrs)});
}

Values decompose_recurrent(const Call& call) {
  const auto cell = call.attr("cell").as<Cell>();
  const Op& op = cell == Cell::rnn ? rnn_steps : cell == Cell::gru ? gru_steps : lstm_steps;
  // A GRU also takes its reset bias, and an LSTM its cell state and its peephole.
  const int operands = cell == Cell::rnn ? 6 : cell == Cell::gru ? 7 : 8;
  if (call.inputs.size() != operands)
    fail(ErrorKind::type, "expected ", operands, " tensors, got ", call.inputs.size());
  require_rank("an input", call[0], 3, 3);
  const Shape order = call.attr("batch_first").flag() ? Shape{1, 0, 2} : Shape{0, 1, 2};
  const DType type = promote_literal(call.common_dtype(), DType::float32);
  const Value x = in_order(cast(call[0], type), order);

  Values results = run_direction(op, call, x, 0);
  if (call.attr("bidirectional").flag()) {
    const Values backward = run_direction(op, call, x, 1);
    for (int i = 0; i < results.size(); ++i) {
      const Values both = {results[i], backward[i]};
      results[i] = i < state_count(op) ? stack(both) : concat(both, {{"axis", 2}});
    }
  }
  for (int i = state_count(op); i < results.size(); ++i) results[i] = in_order(results[i], order);
  return results;
}

}  // namespace

CellOptions::CellOptions(const Op& op, const Attrs& attrs)
    : CellSettings{gate_places(cell_of(op), attrs["gates"]),
                   {},
                   attrs["hardsigmoid_slope"].real(),
                   attrs["reverse"].flag()} {
  using enum Activation;
  activations = {tanh};
  if (&op == &gru_steps) activations = {sigmoid, sigmoid, tanh};
  if (&op == &lstm_steps) activations = {sigmoid, sigmoid, tanh, sigmoid, tanh};
  if (attrs["activations"].is_none()) return;
  const int count = activations.size();
  activations = {};
  for (const std::string& name : activation_names(attrs["activations"].text(), count)) {
    const Attr found = find_enum_value(enum_attribute("activations", kActivations), name);
    activations.push_back(found.as<Activation>());
  }
}

const Op rnn_steps = steps("rnn_steps", {3, 4});
const Op lstm_steps = steps("lstm_steps", {4, 6});
const Op gru_steps = steps("gru_steps", {4, 5}, true);

const Op recurrent({
    .name = "recurrent",
    .inputs = {6, 8},
    .attributes = cell_attributes(true, {enum_attribute("cell", kCells),
                                         {"bidirectional", flag, false},
                                         {"batch_first", flag, false}}),
    .decompose = decompose_recurrent,
    .is_public = true,
});

}  // namespace alnico::ops
