// Convolutions with one filter for each channel, on which cuDNN is slow.
#pragma once

#include "backends/cuda/schedule.h"

namespace alnico::cuda {

// These take a `conv` and a `conv_transpose`. They give nothing if it is not of that kind.
std::optional<Operand> try_depthwise(Lowering& lowering, const Site& site);
std::optional<Operand> try_transposed_depthwise(Lowering& lowering, const Site& site);
std::optional<Operand> try_depthwise_weight_gradient(Lowering& lowering, const Site& site);

// The order in which convolutions read the axes of such a filter, or of any other.
Shape filter_order(const Dims& filter, const Dim& groups);

}  // namespace alnico::cuda
