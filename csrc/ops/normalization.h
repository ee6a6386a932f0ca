// Normalisation layers.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// x, [weight, [bias]]; axis, eps. Normalises over `axis` and all the axes after it.
extern const Op layer_norm;
// x, mean, variance, [weight, [bias]]; eps. Applies given statistics along axis 1.
extern const Op batch_norm;
// x: the mean and the variance of each channel.
extern const Op channel_moments;
// x, [weight, [bias]]; eps. Normalises by those, and gives them too.
extern const Op batch_norm_training;

// These give the cotangents of x, the weight and the bias, from g, that of the result.
extern const Op layer_norm_gradient;  // x, g, [weight]; axis, eps
extern const Op batch_norm_gradient;  // x, g, mean, variance, [weight]; eps. It is for training.

}  // namespace alnico::ops
