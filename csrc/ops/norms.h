// Relatives of layer normalisation.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// x (batch, channels, ...), [weight, [bias]], each a scalar or one for each channel; groups, eps
extern const Op group_norm;
// x, [weight]; axis, eps. Divides by the root mean square over `axis` and all the axes after it.
extern const Op rms_norm;

}  // namespace alnico::ops
