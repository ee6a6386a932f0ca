#include "ops/recurrent_cell.h"

#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/linalg.h"

namespace alnico::ops {
namespace {

Value recurrence(const Value& h, const Value& weight) {
  return matmul({h, matrix_transpose({weight})});
}

// What belongs to one gate, of a tensor that has them all along an axis.
Value part(const RecurrentCell& cell, const Value& x, int gate, int axis = -1) {
  const Dim& units = cell.weight.size(1);
  const Dim start = units * cell.places[gate];
  return between(x, axis, start, start + units);
}

Values lstm_step(const RecurrentCell& cell, const Value& c, const Value& z, const Value& seen) {
  const Value sums = z + recurrence(seen, cell.weight);
  const auto gate = [&](int i, const Value& peeped) {
    const Value own = part(cell, sums, i);
    return cell.activate(i, cell.peephole ? own + part(cell, cell.peephole, i) * peeped : own);
  };
  const Value input = gate(0, c), forget = cell.is_coupled ? 1 - input : gate(1, c);
  const Value next = forget * c + input * gate(2, c);
  return {gate(3, cell.output_peeps_at_new ? next : c) * cell.activate(4, next), next};
}

Value gru_step(const RecurrentCell& cell, const Value& h, const Value& z, const Value& seen) {
  const auto product = [&](const Value& x, int i) {
    return recurrence(x, part(cell, cell.weight, i, 0));
  };
  const Value reset = cell.activate(0, part(cell, z, 0) + product(seen, 0));
  const Value update = cell.activate(1, part(cell, z, 1) + product(seen, 1));
  const Value memory = cell.resets_after ? (product(seen, 2) + cell.reset_bias) * reset
                                         : product(seen * reset, 2) + cell.reset_bias;
  const Value n = cell.activate(2, part(cell, z, 2) + memory);
  return cell.flips_update ? h + update * (n - h) : n + update * (h - n);
}

}  // namespace

Shape gate_places(Cell kind, const Attr& given) {
  const std::string_view names = kind == Cell::lstm ? "ifgo" : kind == Cell::gru ? "rzn" : "h";
  const std::string_view order = given.is_none() ? names : given.text();
  if (!std::ranges::is_permutation(order, names))
    fail(ErrorKind::value, "expected the gates '", names, "' in some order, got '", order, "'");
  Shape places;
  for (char name : names) places.push_back(order.find(name));
  return places;
}

std::vector<std::string> activation_names(const std::string& list, int count) {
  if (std::ranges::count(list, ',') + 1 != count)
    fail(ErrorKind::value, "expected ", count, " activations, got '", list, "'");
  std::vector<std::string> names;
  for (size_t start = 0; std::ssize(names) < count; start += names.back().size() + 1)
    names.push_back(list.substr(start, list.find(',', start) - start));
  return names;
}

Values RecurrentCell::step(const Values& states, const Value& z, const Value& seen) const {
  if (kind == Cell::lstm) return lstm_step(*this, states[1], z, seen);
  if (kind == Cell::gru) return {gru_step(*this, states[0], z, seen)};
  return {activate(0, z + recurrence(seen, weight))};
}

}  // namespace alnico::ops
