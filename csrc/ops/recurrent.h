// Recurrent layers over sequences (T, N, ...), with H units and G gates.
//
// At each step the gates are functions of z + (h * mask) @ weight.mT, where z is the projected
// input and h the state before. `gates` names them in the order in which they lie, and
// `activations` lists, with commas, "none", "relu", "tanh", "sigmoid" or "hardsigmoid" for each.
#pragma once

#include "core/cell_settings.h"
#include "ir/op.h"

namespace alnico::ops {

// Each takes z (T, N, G * H), weight (G * H, H) and h (N, H) first, and a mask is (T, N, H). Their
// attributes are reverse, gates, activations and hardsigmoid_slope. They give each state after the
// last step, and then each at every step.

// z, weight, h, [mask]. One gate "h", which is the new state.
extern const Op rnn_steps;
// z, weight, h, c, [mask, [peephole (4 * H)]]. Gates "ifgo", which also see peephole * c. The new
// c is f * c + i * g, and the new h is o times a fifth activation of that.
extern const Op lstm_steps;
// z, weight, h, reset bias (H), [mask]; reset_after, flip_update. Gates "rzn". For n, r scales h,
// or with `reset_after` its product plus the bias. The new h is z * h + (1 - z) * n, in which
// `flip_update` exchanges h and n.
extern const Op gru_steps;

// x (T, N, I), input weight, bias, mask, and then the other operands above but for the mask; cell
// ("rnn", "lstm" or "gru"), bidirectional, batch_first, and the attributes above.
//
// Scalars broadcast, and one in place of the input weight scales x. With `bidirectional`, the mask
// and the sequences that result have 2 * H channels, and the rest but x has a first axis of 2.
extern const Op recurrent;

// z, weight, h, c, extra, lengths (N); cell, gates, reverse, reset_after, coupled, clip,
// activations, parameters. The general form of the `steps` operations, with ONNX's options, which
// always runs as a loop. A cell passes over the operands that it has no use for, and `lengths` may
// be left off.
//
// `extra` is a GRU's reset bias, or an LSTM's peephole, through which the output gate sees the new
// c. With `coupled`, the forget gate is 1 - i. What the gates activate is first limited to `clip`.
// Beyond its length, a sequence keeps its states and gives 0. Each activation has a row of
// `parameters`, alpha and beta, and may also be "softsign", "softplus", "leakyrelu",
// "thresholdedrelu", "elu", "affine" or "scaledtanh". Gives the last states, and then every h.
extern const Op recurrent_loop;

// The attributes of one of the `steps` operations, checked.
struct CellOptions : CellSettings {
  CellOptions(const Op& op, const Attrs& attrs);
};

}  // namespace alnico::ops
