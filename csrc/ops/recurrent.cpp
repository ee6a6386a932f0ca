#include "ops/recurrent.h"

#include "ir/builder.h"
#include "ops/activation.h"
#include "ops/arrange.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/linalg.h"
#include "ops/manipulation.h"
#include "ops/options.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

enum class Cell { rnn, gru, lstm };
constexpr EnumValue kCells[] = {{"rnn", Cell::rnn}, {"gru", Cell::gru}, {"lstm", Cell::lstm}};
constexpr EnumValue kActivations[] = {{"none", Activation::none},
                                      {"relu", Activation::relu},
                                      {"tanh", Activation::tanh},
                                      {"sigmoid", Activation::sigmoid},
                                      {"hardsigmoid", Activation::hardsigmoid}};

std::string_view gate_names(const Op& op) {
  return &op == &lstm_steps ? "ifgo" : &op == &gru_steps ? "rzn" : "h";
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

// One step, from the slices of z and of the mask.
class TimeStep {
 public:
  TimeStep(const Call& call, const Values& arguments)
      : call_(call),
        options_(*call.op, call.attrs),
        states_(arguments.slice(0, state_count(*call.op))),
        z_(arguments[states_.size()]),
        seen_(arguments.size() > states_.size() + 1 ? states_[0] * arguments.back() : states_[0]) {}

  Values next_states() const {
    if (call_.op == &lstm_steps) return lstm();
    return {call_.op == &gru_steps ? gru() : activated(0, z_ + recurrence(seen_, call_[1]))};
  }

 private:
  static Value recurrence(const Value& h, const Value& weight) {
    return matmul({h, matrix_transpose({weight})});
  }

  Value part(const Value& x, int gate, int axis = -1) const {
    const Dim& units = call_[1].size(1);
    const Dim start = units * options_.places[gate];
    return between(x, axis, start, start + units);
  }

  Value activated(int index, const Value& x) const {
    switch (options_.activations[index]) {
      case Activation::none: return x;
      case Activation::relu: return relu({x});
      case Activation::tanh: return tanh({x});
      case Activation::sigmoid: return sigmoid({x});
      default: return hardsigmoid({x}, {{"alpha", options_.hardsigmoid_slope}});
    }
  }

  Values lstm() const {
    const Value sums = z_ + recurrence(seen_, call_[1]), &c = states_[1];
    const auto gate = [&](int i) {
      const bool peeps = call_.inputs.size() > 5;
      return activated(i, peeps ? part(sums, i) + part(call_[5], i) * c : part(sums, i));
    };
    const Value cell = gate(1) * c + gate(0) * gate(2);
    return {gate(3) * activated(4, cell), cell};
  }

  Value gru() const {
    const auto product = [&](const Value& h, int i) { return recurrence(h, part(call_[1], i, 0)); };
    const Value r = activated(0, part(z_, 0) + product(seen_, 0));
    const Value z = activated(1, part(z_, 1) + product(seen_, 1));
    const Value memory = call_.attr("reset_after").flag() ? (product(seen_, 2) + call_[3]) * r
                                                          : product(seen_ * r, 2) + call_[3];
    const Value n = activated(2, part(z_, 2) + memory), &h = states_[0];
    return call_.attr("flip_update").flag() ? h + z * (n - h) : n + z * (h - n);
  }

  const Call& call_;
  CellOptions options_;
  Values states_;
  Value z_, seen_;
};

Values decompose_steps(const Call& call) {
  Values sequences = {call[0]};
  if (const int mask = mask_operand(*call.op); call.inputs.size() > mask)
    sequences.push_back(call[mask]);
  const auto body = [&](const Values& arguments) {
    Values states = TimeStep(call, arguments).next_states();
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
    : hardsigmoid_slope(attrs["hardsigmoid_slope"].real()), reverse(attrs["reverse"].flag()) {
  const std::string_view names = gate_names(op);
  const std::string_view order = attrs["gates"].is_none() ? names : attrs["gates"].text();
  if (!std::ranges::is_permutation(order, names))
    fail(ErrorKind::value, "expected the gates '", names, "' in some order, got '", order, "'");
  for (char name : names) places.push_back(order.find(name));

  using enum Activation;
  activations = {tanh};
  if (&op == &gru_steps) activations = {sigmoid, sigmoid, tanh};
  if (&op == &lstm_steps) activations = {sigmoid, sigmoid, tanh, sigmoid, tanh};
  if (attrs["activations"].is_none()) return;
  const std::string& list = attrs["activations"].text();
  if (std::ranges::count(list, ',') + 1 != activations.size())
    fail(ErrorKind::value, "expected ", activations.size(), " activations, got '", list, "'");
  size_t start = 0;
  for (Activation& activation : activations) {
    const std::string name = list.substr(start, list.find(',', start) - start);
    activation =
        Attr(find_enum_value(enum_attribute("activations", kActivations), name)).as<Activation>();
    start += name.size() + 1;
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
