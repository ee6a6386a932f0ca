// float32 convolution. The output has the channels innermost; see `pixel_stride`.
#pragma once

#include "backends/cpu/kernels/epilogue.h"
#include "backends/cpu/kernels/window.h"

namespace alnico::cpu {

// `bf16` is the direct method, on operands whose channels have been through `round_to_bf16`.
enum class ConvMethod { direct, depthwise, winograd2, winograd4, bf16 };

// A filter, apart from its values. `shape` is (outputs, channels / groups, kernel...).
struct Filter {
  Shape shape;
  int64_t groups;
  ConvMethod method;
};

// `positions` is the output's spatial shape, or empty while it is unknown.
ConvMethod choose_conv_method(const Shape& filter, int64_t groups, const Shape& strides,
                              const Shape& dilations, const Shape& positions,
                              bool may_round = false);

int64_t packed_size(const Filter& filter);
void pack_filter(float* packed, const View& weights, const Filter& filter);

void conv(const View& x, const float* packed, const Filter& filter, const Window& window,
          const View& out, const Epilogue& epilogue);

// The same with weights that are used only once.
void conv(const View& x, const View& weights, int64_t groups, const Window& window, const View& out,
          const Epilogue& epilogue);

// `out` has the weight's shape, and is dense with its second axis innermost.
void conv_weight_gradient(const View& x, const View& cotangent, int64_t groups,
                          const Window& window, const View& out);

}  // namespace alnico::cpu
