#include "backends/cpu/kernels/channelwise.h"

#include <vector>

#include "backends/cpu/kernels/simd.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

constexpr int64_t kRunPixels = 32;

// Calls `body(run, locator, first pixel)` for runs of pixels that cover the output.
template <class Body>
void for_each_run(const View& x, const Window& window, float padding, const View& out, Body body) {
  const Readable input = channels_adjacent(x);
  const int64_t channels = x.shape[1];
  const std::vector<float> outside(channels, padding);
  const WindowLocator locator(input, window, out.shape, outside.data());
  parallel_for(locator.pixels(), locator.taps() * channels, [&](int64_t first, int64_t last) {
    const Buffer cells(locator.taps() * std::min(kRunPixels, last - first) * sizeof(float*));
    for (int64_t pixel = first; pixel < last; pixel += kRunPixels) {
      const int64_t count = std::min(kRunPixels, last - pixel);
      locator.locate(pixel, count, cells.data<const float*>());
      body(WindowRun{cells.data<const float*>(),
                     count,
                     locator.taps(),
                     count,
                     channels,
                     nullptr,
                     out.data<float>() + pixel * channels,
                     {}},
           locator, pixel);
    }
  });
}

}  // namespace

void depthwise_conv(const View& x, const float* weights, const Window& window, const View& out,
                    const Epilogue& epilogue) {
  for_each_run(x, window, 0, out, [&](WindowRun run, const WindowLocator&, int64_t first) {
    run.weights = weights;
    run.finish = epilogue.finish.at(0, first * run.channels);
    simd().depthwise(run);
    epilogue.activate(run.out, run.pixels, run.channels, run.channels);
  });
}

void max_pool(const View& x, const Window& window, const View& out) {
  for_each_run(x, window, -__builtin_inff(), out,
               [](const WindowRun& run, const WindowLocator&, int64_t) { simd().max_pool(run); });
}

void avg_pool(const View& x, const Window& window, bool count_padding, const View& out) {
  for_each_run(x, window, 0, out, [&](WindowRun run, const WindowLocator& locator, int64_t first) {
    float divisors[kRunPixels];
    for (int64_t i = 0; i < run.pixels; ++i)
      divisors[i] = static_cast<float>(locator.count_inside(first + i, count_padding));
    run.weights = divisors;
    simd().avg_pool(run);
  });
}

}  // namespace alnico::cpu
