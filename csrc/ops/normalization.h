// Normalisation layers.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// x, [weight, [bias]]; axis, eps. Normalises over `axis` and all the axes after it.
extern const Op layer_norm;
// x, mean, variance, [weight, [bias]]; eps. Applies given statistics along axis 1.
extern const Op batch_norm;

}  // namespace alnico::ops
