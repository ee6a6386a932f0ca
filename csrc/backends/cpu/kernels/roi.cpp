// A bin is worked out for all channels at once, from an input whose channels are adjacent.
#include "backends/cpu/kernels/roi.h"

#include <cmath>
#include <span>

#include "backends/cpu/kernels/simd.h"
#include "backends/cpu/kernels/window.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

// The pixels of one image.
struct Image {
  const View& x;
  int64_t number;

  const float* at(int64_t row, int64_t column) const {
    return x.data<float>() + number * x.strides[0] + row * x.strides[2] + column * x.strides[3];
  }
};

// Calls `pool(image, row bin, column bin, channels)` for each bin, and stores those channels. The
// bins are numbered over all regions.
template <class Pool>
void for_each_bin(const View& given, const View& given_images, const View& out, Pool pool) {
  constexpr int64_t kTypicalPixels = 8;
  const Readable x = channels_adjacent(given), images = Readable::contiguous(given_images);
  const int64_t channels = out.shape[1], height = out.shape[2], width = out.shape[3];
  const int64_t bins = height * width;
  parallel_for(out.shape[0], channels * bins * kTypicalPixels, [&](int64_t first, int64_t last) {
    const Buffer pooled(bins * channels * sizeof(float));
    for (int64_t region = first; region < last; ++region) {
      const Image image{x, images.data<int64_t>()[region]};
      for (int64_t bin = 0; bin < bins; ++bin) {
        pool(image, region * height + bin / width, region * width + bin % width,
             pooled.data<float>() + bin * channels);
      }
      const Shape shape = {1, channels, height, width};
      copy(out.with(out.sliced(0, region, 1)),
           {Layout::dense(DType::float32, shape, channels_last(4)), pooled.data()});
    }
  });
}

// The two pixels around a position along one axis, and their shares of a sample.
struct Neighbours {
  int64_t pixels[2] = {0, 0};
  float shares[2] = {0, 0};

  Neighbours(float position, int64_t size) {
    if (!(position >= -1 && position <= size)) return;
    position = std::clamp<float>(position, 0, size - 1);
    pixels[0] = std::min<int64_t>(position, size - 1);
    pixels[1] = std::min(pixels[0] + 1, size - 1);
    shares[1] = position - pixels[0];
    shares[0] = 1 - shares[1];
  }
};

template <class Combine>
void combine_scaled(float* __restrict into, const float* __restrict pixel, float share,
                    int64_t count, Combine combine) {
  for (int64_t i = 0; i < count; ++i) into[i] = combine(into[i], pixel[i] * share);
}

}  // namespace

void roi_max_pool(const View& x, const View& images, const View& given_rows,
                  const View& given_columns, const View& out) {
  const Readable rows = Readable::contiguous(given_rows),
                 columns = Readable::contiguous(given_columns);
  const int64_t channels = x.shape[1];
  const auto span = [](const View& bounds, int64_t bin, int64_t size) {
    const int64_t* ends = bounds.data<int64_t>() + 2 * bin;
    return std::pair(std::max<int64_t>(ends[0], 0), std::min(ends[1], size));
  };
  const auto pool = [&](const Image& image, int64_t row_bin, int64_t column_bin, float* peaks) {
    const auto [top, bottom] = span(rows, row_bin, x.shape[2]);
    const auto [left, right] = span(columns, column_bin, x.shape[3]);
    std::fill_n(peaks, channels, top < bottom && left < right ? -HUGE_VALF : 0);
    for (int64_t row = top; row < bottom; ++row) {
      for (int64_t column = left; column < right; ++column) {
        const void* operands[] = {peaks, image.at(row, column)};
        simd().maximum(peaks, operands, channels);
      }
    }
  };
  for_each_bin(x, images, out, pool);
}

void roi_sample(const View& x, const View& images, const View& given_rows,
                const View& given_columns, bool takes_max, const View& out) {
  const Readable rows = Readable::contiguous(given_rows),
                 columns = Readable::contiguous(given_columns);
  const int64_t channels = x.shape[1];
  const auto samples = [](const View& positions, int64_t bin) {
    return std::span(positions.data<float>() + bin * positions.shape[2], positions.shape[2]);
  };
  const auto is_used = [](float position) { return !std::isnan(position); };
  const auto larger = [](float a, float b) { return b > a || std::isnan(b) ? b : a; };
  const auto pool = [&](const Image& image, int64_t row_bin, int64_t column_bin, float* pooled) {
    const auto ys = samples(rows, row_bin), xs = samples(columns, column_bin);
    const int64_t count = std::ranges::count_if(ys, is_used) * std::ranges::count_if(xs, is_used);
    std::fill_n(pooled, channels, takes_max && count > 0 ? -HUGE_VALF : 0);
    for (float row : ys) {
      for (float column : xs) {
        if (!is_used(row) || !is_used(column)) continue;
        const Neighbours down(row, x.shape[2]), across(column, x.shape[3]);
        for (int corner = 0; corner < 4; ++corner) {
          const float* pixel = image.at(down.pixels[corner / 2], across.pixels[corner % 2]);
          const float share = down.shares[corner / 2] * across.shares[corner % 2];
          takes_max ? combine_scaled(pooled, pixel, share, channels, larger)
                    : combine_scaled(pooled, pixel, share / count, channels, std::plus<float>());
        }
      }
    }
  };
  for_each_bin(x, images, out, pool);
}

}  // namespace alnico::cpu
