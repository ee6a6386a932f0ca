// float32 convolution. The output is dense with the channels innermost.
#pragma once

#include "backends/cpu/kernels/epilogue.h"
#include "backends/cpu/kernels/window.h"

namespace alnico::cpu {

enum class ConvMethod { direct, depthwise, winograd2, winograd4 };

// A filter, apart from its values. `shape` is (outputs, channels / groups, kernel...).
struct Filter {
  Shape shape;
  int64_t groups;
  ConvMethod method;
};

// `positions` is the output's spatial shape, or empty while it is unknown.
ConvMethod choose_conv_method(const Shape& filter, int64_t groups, const Shape& strides,
                              const Shape& dilations, const Shape& positions);

int64_t packed_size(const Filter& filter);
void pack_filter(float* packed, const View& weights, const Filter& filter);

void conv(const View& x, const float* packed, const Filter& filter, const Window& window,
          const View& out, const Epilogue& epilogue);

}  // namespace alnico::cpu
