// The settings of a recurrent layer, which its operations and its kernels share.
#pragma once

#include "core/shape.h"

namespace alnico {

enum class Activation { none, relu, tanh, sigmoid, hardsigmoid };

struct CellSettings {
  Shape places;  // Where each gate lies, in the order of ops/recurrent.h.
  SmallVector<Activation, 5> activations;
  double hardsigmoid_slope;
  bool reverse;
};

}  // namespace alnico
