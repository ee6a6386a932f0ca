// The gradient of a convolution by its weight.
#include <vector>

#include "backends/cpu/kernels/conv.h"
#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/simd.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

constexpr int64_t kPixelsPerProduct = 64;

// Each channel has a filter of its own. Chunks of pixels are summed apart, and then in order.
void depthwise_gradient(const WindowLocator& locator, const float* g, const View& out) {
  const int64_t channels = out.shape[0], taps = locator.taps(), size = taps * channels;
  const int64_t chunk = std::max(ceil_div(locator.pixels(), 32), kPixelsPerProduct),
                chunks = ceil_div(locator.pixels(), chunk);
  std::vector<float> sums(chunks * size);
  parallel_tasks(chunks, [&](int64_t task) {
    std::vector<const float*> cells(taps);
    for (int64_t pixel = task * chunk; pixel < std::min((task + 1) * chunk, locator.pixels());
         ++pixel) {
      locator.locate(pixel, 1, cells.data());
      for (int64_t tap = 0; tap < taps; ++tap) {
        float* __restrict sum = sums.data() + task * size + tap * channels;
        const float* cell = cells[tap];
        for (int64_t c = 0; c < channels; ++c) sum[c] += cell[c] * g[pixel * channels + c];
      }
    }
  });
  for (int64_t i = 0; i < size; ++i) {
    float total = 0;
    for (int64_t task = 0; task < chunks; ++task) total += sums[task * size + i];
    out.data<float>()[i % channels * taps + i / channels] = total;
  }
}

}  // namespace

// One product for each group. A row is an output channel's cotangents at all pixels, and a column
// is what one tap of one channel sees there.
void conv_weight_gradient(const View& x, const View& cotangent, int64_t groups,
                          const Window& window, const View& out) {
  const Simd& set = simd();
  const Taps taps(x, groups, window);
  const WindowLocator locator(taps.input(), taps.window(), cotangent.shape, taps.outside());
  const int64_t channels = taps.length(), outputs = out.shape[0] / groups,
                pixels = locator.pixels();
  const int64_t columns = locator.taps() * channels;
  const Readable dense = Readable::in_order(cotangent, channels_last(x.rank()));
  if (groups > 1 && channels == 1 && outputs == 1)
    return depthwise_gradient(locator, dense.data<float>(), out);

  const Readable g = Readable::spaced_rows(
      dense.with({x.dtype, {out.shape[0], pixels}, {1, out.shape[0]}, dense.offset}));
  const auto locate_rows = [&](int64_t first, int64_t count, const float** starts) {
    for (int64_t i = 0; i < count; ++i) starts[i] = g.data<float>() + (first + i) * g.strides[0];
  };
  const auto member = [&](int64_t group) {
    return Gemm::Member{group * outputs * g.strides[0], group * channels,
                        group * outputs * columns};
  };
  const auto pack = [&](float* panels, const Gemm::Patch& patch) {
    const Buffer buffer(locator.taps() * patch.depth * sizeof(float*));
    const float** const cells = buffer.data<const float*>();
    locator.locate(patch.offset, patch.depth, cells);
    for (int64_t left = patch.left; left < patch.right; left += set.panel) {
      const int64_t right = std::min(left + set.panel, patch.right),
                    width = round_up(right - left, set.lanes);
      float* const panel = panels + (left - patch.left) * patch.depth;
      if (width > right - left) std::fill_n(panel, patch.depth * width, 0);
      for (int64_t j = left, count; j < right; j += count) {
        count = std::min(right - j, channels - j % channels);
        set.gather_rows(panel + j - left, width, cells + j / channels * patch.depth,
                        patch.b_offset + j % channels, patch.depth, count);
      }
    }
  };
  gemm({groups, outputs, columns, 1, pixels, locate_rows, member, nullptr, out.data<float>(),
        columns, pack},
       {});
}

}  // namespace alnico::cpu
