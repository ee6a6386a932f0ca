#include "backends/cpu/kernels/winograd.h"

#include <vector>

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/simd.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

constexpr int kMaxPoints = winograd_points(4);

using FilterTransform = SmallVector<std::array<double, 3>, 6>;

// Evaluates a line of 3 weights, as a polynomial, at each point of simd/winograd.h, and divides by
// what Lagrange interpolation needs.
FilterTransform filter_transform(int size) {
  const std::vector<double> points =
      size == 2
          ? std::vector<double>{0, 1, -1}
          : std::vector<double>{0, kWinogradNear, -kWinogradNear, kWinogradFar, -kWinogradFar};
  FilterTransform rows;
  for (double p : points) {
    double divisor = 1;
    for (double q : points) divisor *= p == q ? 1 : p - q;
    rows.push_back({1 / divisor, p / divisor, p * p / divisor});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

class Convolution {
 public:
  Convolution(const View& x, const float* packed, int size, const Window& window, const View& out,
              const Epilogue& epilogue)
      : packed_(packed),
        size_(size),
        out_(out),
        epilogue_(epilogue),
        channels_(x.shape[1]),
        outputs_(out.shape[1]),
        down_(ceil_div(out.shape[2], size)),
        across_(ceil_div(out.shape[3], size)),
        zeros_(channels_),
        // A tile's input is one window of a convolution with a larger kernel and stride.
        locator_(x, {Shape(2, size + 2), Shape(2, size), window.dilations, window.pads},
                 {out.shape[0], outputs_, down_, across_}, zeros_.data()) {}

  int64_t tiles() const { return locator_.pixels(); }

  // Transforms a block of tiles, multiplies point by point, and transforms back.
  void run(int64_t first, int64_t count) const {
    const Simd& set = simd();
    const WinogradTransforms& transforms = size_ == 4 ? set.winograd4 : set.winograd2;
    const int64_t points = winograd_points(size_);
    const int64_t in_width = round_up(channels_, set.lanes),
                  out_width = round_up(outputs_, set.lanes);
    // The spare cache line keeps the points of a tile from all falling into one cache set.
    const int64_t in_stride = count * in_width + 16, out_stride = count * out_width + 16;
    const Buffer buffer(points * (in_stride + out_stride) * sizeof(float));
    float *const inputs = buffer.data<float>(), *const products = inputs + points * in_stride;

    parallel_for(count, points * channels_, [&](int64_t begin, int64_t end) {
      const float* cells[kMaxPoints];
      for (int64_t i = begin; i < end; ++i) {
        locator_.locate(first + i, 1, cells);
        transforms.input(cells, channels_, inputs + i * in_width, in_stride);
      }
    });
    const auto locate_rows = [&](int64_t top, int64_t rows, const float** starts) {
      for (int64_t i = 0; i < rows; ++i) starts[i] = inputs + (top + i) * in_width;
    };
    const auto member = [&](int64_t point) {
      return Gemm::Member{point * in_stride, point * channels_ * out_width, point * out_stride};
    };
    gemm(
        {points, count, out_width, 1, channels_, locate_rows, member, packed_, products, out_width},
        {});
    parallel_for(count, points * outputs_, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        store_tile(transforms, first + i, products + i * out_width, out_stride);
    });
  }

 private:
  void store_tile(const WinogradTransforms& transforms, int64_t tile, const float* points,
                  int64_t stride) const {
    const int64_t height = out_.shape[2], width = out_.shape[3], line = tile / across_,
                  image = line / down_;
    const int64_t top = (line - image * down_) * size_, left = (tile - line * across_) * size_;
    const int64_t rows = std::min<int64_t>(size_, height - top),
                  columns = std::min<int64_t>(size_, width - left);
    const int64_t pitch = pixel_stride(out_),
                  corner = ((image * height + top) * width + left) * pitch;
    int64_t offsets[16];
    for (int i = 0; i < size_; ++i) {
      for (int j = 0; j < size_; ++j)
        offsets[i * size_ + j] = i < rows && j < columns ? corner + (i * width + j) * pitch : -1;
    }
    transforms.output(points, stride, outputs_, out_.data<float>(), offsets, epilogue_.finish);
    for (int64_t i = 0; i < rows; ++i)
      epilogue_.activate(out_.data<float>() + corner + i * width * pitch, columns, outputs_, pitch);
  }

  const float* packed_;
  int size_;
  const View& out_;
  const Epilogue& epilogue_;
  int64_t channels_, outputs_, down_, across_;
  std::vector<float> zeros_;
  WindowLocator locator_;
};

}  // namespace

int best_winograd_tile(int64_t channels, int64_t outputs, const Shape& positions,
                       double direct_cost) {
  // Costs are in multiplications per pair of channels, for one image. Reading a weight from memory
  // takes about as long as kReadCost of them, and transforming a point as kTransformCost.
  constexpr double kReadCost = 20, kTransformCost = 24;
  if (std::min(channels, outputs) < 16) return 0;
  // Networks shrink the image as they add channels.
  const int64_t guess = std::max<int64_t>(4096 / std::max(channels, outputs), 8);
  const int64_t height = positions.empty() ? guess : positions[0],
                width = positions.empty() ? guess : positions[1];
  const auto cost = [&](int size) {
    if (size == 0) return 9 * direct_cost * std::max<double>(1.0 * height * width, kReadCost);
    const double tiles = 1.0 * ceil_div(height, size) * ceil_div(width, size);
    return winograd_points(size) *
           (std::max(tiles, kReadCost) + tiles * kTransformCost * (1.0 / channels + 1.0 / outputs));
  };
  return std::ranges::min({0, 2, 4}, {}, cost);
}

void pack_winograd(float* packed, const View& weights, int size) {
  const Simd& set = simd();
  const int64_t outputs = weights.shape[0], channels = weights.shape[1],
                matrix = packed_size(channels, outputs);
  const FilterTransform transform = filter_transform(size);
  const Shape& strides = weights.strides;
  parallel_for(
      ceil_div(outputs, set.panel) * channels, 64 * set.panel, [&](int64_t first, int64_t last) {
        std::vector<double> taps(9 * set.panel), half(3 * set.panel);
        for (int64_t task = first; task < last; ++task) {
          const int64_t channel = task % channels, left = task / channels * set.panel;
          const int64_t columns = std::min<int64_t>(set.panel, outputs - left),
                        width = round_up(columns, set.lanes);
          if (columns < width) std::ranges::fill(taps, 0);
          for (int64_t j = 0; j < columns; ++j) {
            const float* kernel =
                weights.data<float>() + (left + j) * strides[0] + channel * strides[1];
            for (int tap = 0; tap < 9; ++tap)
              taps[tap * width + j] = kernel[tap / 3 * strides[2] + tap % 3 * strides[3]];
          }
          float* point = packed + left * channels + channel * width;
          for (const auto [a, b, c] : transform) {
            for (int64_t j = 0; j < 3 * width; ++j)
              half[j] = a * taps[j] + b * taps[3 * width + j] + c * taps[6 * width + j];
            for (const auto [d, e, f] : transform) {
              for (int64_t j = 0; j < width; ++j)
                point[j] =
                    static_cast<float>(d * half[j] + e * half[width + j] + f * half[2 * width + j]);
              point += matrix;
            }
          }
        }
      });
}

void winograd_conv(const View& x, const float* packed, int size, const Window& window,
                   const View& out, const Epilogue& epilogue) {
  const Readable input = channels_adjacent(x);
  const Convolution convolution(input, packed, size, window, out, epilogue);
  const int64_t tiles = convolution.tiles(), threads = available_threads();
  // Every block reads all the weights. While they are small, each thread takes blocks of its own,
  // which stay in its cache. Otherwise the threads share larger blocks, and each reads a part.
  const int64_t weight_bytes = winograd_points(size) * x.shape[1] * out.shape[1] * sizeof(float);
  const bool shares_blocks = weight_bytes > (3 << 20) || tiles < 3 * kTileRows * threads;
  int64_t blocks = ceil_div(tiles, (shares_blocks ? 11 : 4) * kTileRows);
  if (!shares_blocks) blocks = round_up(blocks, threads);
  const auto run = [&](int64_t block) {
    const int64_t first = tiles * block / blocks;
    convolution.run(first, tiles * (block + 1) / blocks - first);
  };
  if (!shares_blocks) return parallel_tasks(blocks, run);
  for (int64_t block = 0; block < blocks; ++block) run(block);
}

}  // namespace alnico::cpu
