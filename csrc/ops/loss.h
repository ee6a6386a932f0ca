// Losses, with PyTorch's definitions.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// logits, target, [weights of the classes]; axis, reduction ("mean", "sum" or "none"),
// label_smoothing, ignore_index. The target is probabilities in the shape of the logits, or the
// indices of classes in that shape without `axis`.
extern const Op cross_entropy;

}  // namespace alnico::ops
