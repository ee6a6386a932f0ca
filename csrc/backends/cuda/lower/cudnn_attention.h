#pragma once

#include "backends/cuda/launch.h"

namespace alnico::cuda {

// cuDNN's attention without a mask, for operands of the shape (batch, heads, tokens, features). It
// is quicker than ours on Hopper, but takes about half a second to compile for each shape.
Rivals cudnn_attention(const Layout& q, const Layout& k, const Layout& v, const Layout& out,
                       float scale, bool is_causal);

}  // namespace alnico::cuda
