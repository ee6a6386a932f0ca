#pragma once

#include "ir/graph.h"

namespace alnico::cpu {

// Keeps a quantised network in 8 bits. `quantize` joins the integer product before it, with the
// scales, biases and clamps between them. A sum or a maximum of dequantised values reads their
// bytes.
GraphPtr fuse_requantization(const Graph& graph);

}  // namespace alnico::cpu
