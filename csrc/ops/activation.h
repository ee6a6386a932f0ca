// Activation functions, with PyTorch's definitions and defaults.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

enum class GeluForm { erf, tanh };

extern const Op relu, sigmoid, silu, hardswish, logsigmoid;
extern const Op elu;                            // x; alpha
extern const Op prelu;                          // x, slopes: one, or one for each channel (axis 1)
extern const Op leaky_relu;                     // x; negative_slope
extern const Op hardsigmoid;                    // x; alpha, beta
extern const Op gelu;                           // x; approximate ("none" or "tanh")
extern const Op gelu_slope;                     // The same, for its derivative.
extern const Op softmax, log_softmax, softmin;  // x; axis

}  // namespace alnico::ops
