// One step of a recurrent layer, in other operations. See recurrent.h for the formulas.
#pragma once

#include "core/function_ref.h"
#include "ir/op.h"

namespace alnico::ops {

enum class Cell { rnn, gru, lstm };
inline constexpr EnumValue kCells[] = {
    {"rnn", Cell::rnn}, {"gru", Cell::gru}, {"lstm", Cell::lstm}};

// Where each gate lies, given their letters in that order, or None for the usual one.
Shape gate_places(Cell kind, const Attr& order);
// The items of a list with commas, of which there must be `count`.
std::vector<std::string> activation_names(const std::string& list, int count);

struct RecurrentCell {
  Cell kind;
  Shape places;
  // By the number of the gate. The fifth of an LSTM applies to its cell state.
  FunctionRef<Value(int, const Value&)> activate;
  Value weight;
  Value reset_bias = {};
  bool resets_after = true, flips_update = false;
  Value peephole = {};  // May be null.
  bool output_peeps_at_new = false, is_coupled = false;

  // The next states. z is the projected input, and `seen` is h as the gates see it.
  Values step(const Values& states, const Value& z, const Value& seen) const;
};

}  // namespace alnico::ops
