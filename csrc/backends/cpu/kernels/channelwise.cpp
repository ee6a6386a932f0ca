#include "backends/cpu/kernels/channelwise.h"

#include <bit>
#include <vector>

#include "backends/cpu/kernels/depthwise_rows.h"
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
                     out.data<float>() + pixel * pixel_stride(out),
                     pixel_stride(out),
                     {}},
           locator, pixel);
    }
  });
}

}  // namespace

bool is_narrow_group(int64_t channels) {
  return std::has_single_bit<uint64_t>(channels) && 2 * channels <= simd().lanes;
}

void pack_depthwise(float* packed, const View& weights) {
  const Readable dense = Readable::contiguous(weights);
  const int64_t channels = weights.shape[0], group = weights.shape[1],
                taps = element_count(weights.shape.slice(2, weights.rank()));
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t j = 0; j < group; ++j) {
      for (int64_t c = 0; c < channels; ++c)
        *packed++ = dense.data<float>()[((c ^ j) * group + (c & (group - 1))) * taps + tap];
    }
  }
}

void depthwise_conv(const View& x, const float* packed, int64_t group, const Window& window,
                    const View& out, const Epilogue& epilogue) {
  if (const auto slide = find_row_kernel(simd().depthwise_row, window); slide && group == 1) {
    const int64_t stride = pixel_stride(out);
    return for_each_depthwise_row<float>(
        x, packed, window, out.shape, [&](const DepthwiseRow<float>& row, int64_t first) {
          float* const results = out.data<float>() + first * stride;
          slide(row, results, stride, epilogue.finish.at(0, first * stride));
          epilogue.activate(results, row.pixels, row.channels, stride);
        });
  }
  const auto kernel = simd().depthwise[std::countr_zero<uint64_t>(group)];
  for_each_run(x, window, 0, out, [&](WindowRun run, const WindowLocator&, int64_t first) {
    run.weights = packed;
    run.finish = epilogue.finish.at(0, first * run.out_stride);
    kernel(run);
    epilogue.activate(run.out, run.pixels, run.channels, run.out_stride);
  });
}

void max_pool(const View& x, const Window& window, const View& out) {
  for_each_run(x, window, -__builtin_inff(), out,
               [](const WindowRun& run, const WindowLocator&, int64_t) { simd().max_pool(run); });
}

void max_pool_gradient(const View& x, const View& cotangent, const Window& window,
                       const View& out) {
  const Shape order = channels_last(x.rank());
  const Readable input = Readable::in_order(x, order), g = Readable::in_order(cotangent, order);
  const WindowLocator locator(input, window, g.shape, nullptr);
  const int64_t images = x.shape[0], channels = x.shape[1], pixels = locator.pixels() / images;
  // Windows overlap, so one thread takes all of an image.
  parallel_for(images, pixels * locator.taps() * channels, [&](int64_t first, int64_t last) {
    std::vector<const float*> cells(locator.taps());
    std::vector<float> peaks(channels);
    std::vector<int32_t> winners(channels);
    std::fill(out.data<float>() + out.size() / images * first,
              out.data<float>() + out.size() / images * last, 0);
    for (int64_t pixel = first * pixels; pixel < last * pixels; ++pixel) {
      locator.locate(pixel, 1, cells.data());
      const auto count =
          static_cast<int32_t>(std::remove(cells.begin(), cells.end(), nullptr) - cells.begin());
      if (count == 0) continue;
      float* __restrict peak = peaks.data();
      int32_t* __restrict winner = winners.data();
      std::copy_n(cells[0], channels, peak);
      std::fill_n(winner, channels, 0);
      for (int32_t tap = 1; tap < count; ++tap) {
        const float* __restrict cell = cells[tap];
        for (int64_t c = 0; c < channels; ++c) {
          // As a mask, so that the loop has no branch. A NaN is the largest.
          const int32_t wins = -(!(cell[c] <= peak[c]) & (peak[c] == peak[c]));
          winner[c] = (tap & wins) | (winner[c] & ~wins);
          peak[c] = std::bit_cast<float>((std::bit_cast<int32_t>(cell[c]) & wins) |
                                         (std::bit_cast<int32_t>(peak[c]) & ~wins));
        }
      }
      for (int64_t c = 0; c < channels; ++c)
        out.data<float>()[cells[winner[c]] - input.data<float>() + c] +=
            g.data<float>()[pixel * channels + c];
    }
  });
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
