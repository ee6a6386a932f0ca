// Calling cuDNN for a convolution or one of its adjoints, channels-last.
#pragma once

#include "backends/cuda/cudnn_graph.h"

namespace alnico::cuda {

using Wanted = CudnnGraph::Wanted;

struct ConvolutionProblem {
  Wanted wanted;
  Layout x, filter, y;
  Shape pads, strides, dilations;
  int groups;
  bool uses_tensor_cores, has_bias, has_residual, relu;
};

// Its operands are the two that are given, in cuDNN's order, then [bias], [residual] and the one
// that is wanted.
std::shared_ptr<LibraryCall> cudnn_convolution(const ConvolutionProblem& problem);

}  // namespace alnico::cuda
