#pragma once

#include "backends/cpu/kernels/window.h"
#include "backends/cpu/simd/table.h"
#include "core/threads.h"

namespace alnico::cpu {

// The kernel that slides along the rows of an image, or null if none takes this window.
template <class Function>
Function find_row_kernel(const ByFilter<Function>& kernels, const Window& window) {
  const bool suits =
      window.kernel.size() == 2 && window.dilations[1] == 1 && window.pads[1] < window.kernel[1];
  return suits ? kernels.find(window.kernel[1], window.strides[1]) : nullptr;
}

// Calls `body(row, first pixel)` for each row of each image of the result.
template <class Element>
void for_each_depthwise_row(const View& x, const float* weights, const Window& window,
                            const Shape& out, auto body) {
  const Readable input = channels_adjacent(x);
  const int64_t channels = x.shape[1], height = out[2], width = out[3];
  parallel_for(out[0] * height, width * channels * element_count(window.kernel) / 2,
               [&](int64_t first, int64_t last) {
                 SmallVector<const Element*, 8> rows(window.kernel[0]);
                 for (int64_t row = first; row < last; ++row) {
                   const Element* const image =
                       input.data<Element>() + row / height * input.strides[0];
                   for (int tap = 0; tap < rows.size(); ++tap) {
                     const int64_t y = row % height * window.strides[0] - window.pads[0] +
                                       tap * window.dilations[0];
                     rows[tap] = y >= 0 && y < x.shape[2] ? image + y * input.strides[2] : nullptr;
                   }
                   body({rows.data(), rows.size(), x.shape[3], input.strides[3], window.pads[1],
                         width, channels, weights},
                        row * width);
                 }
               });
}

}  // namespace alnico::cpu
