#include "backends/cpu/kernels/conv.h"

#include <cstring>
#include <vector>

#include "backends/cpu/kernels/channelwise.h"
#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/winograd.h"

namespace alnico::cpu {
namespace {

// With fewer channels than this, one tap is too short a segment for the microkernel.
constexpr int64_t kFewChannels = 16;

int tile_size(ConvMethod method) { return method == ConvMethod::winograd4 ? 4 : 2; }
int64_t filter_depth(const Filter& filter) {
  return element_count(filter.shape.slice(1, filter.shape.size()));
}

// An implicit matrix product per group: a row is an output pixel, with a segment for each tap.
void multiply_windows(const WindowLocator& locator, int64_t segment, const float* packed,
                      const Filter& filter, const View& out, const Epilogue& epilogue) {
  const int64_t columns = filter.shape[0] / filter.groups,
                matrix = packed_size(filter_depth(filter), columns);
  const auto locate_rows = [&](int64_t first, int64_t count, const float** starts) {
    locator.locate(first, count, starts);
  };
  const auto member = [&](int64_t group) {
    return Gemm::Member{group * filter.shape[1], group * matrix, group * columns, group * columns};
  };
  gemm({filter.groups, locator.pixels(), columns, locator.taps(), segment, locate_rows, member,
        packed, out.data<float>(), filter.shape[0]},
       epilogue);
}

// In a padded, dense copy of the input, a whole row of the window is one segment.
void conv_by_rows(const View& x, const float* packed, const Filter& filter, Window window,
                  const View& out, const Epilogue& epilogue) {
  const int axes = window.kernel.size();
  Shape shape = x.shape;
  for (int i = 0; i < axes; ++i) shape[i + 2] += window.pads[i] + window.pads[i + axes];
  Layout inside = Layout::dense(x.dtype, shape, channels_last(x.rank()));
  const Buffer buffer(inside.bytes());
  const View padded(inside, buffer.data());
  if (shape != x.shape) std::memset(padded.data(), 0, padded.bytes());
  for (int i = 0; i < axes; ++i) inside = inside.sliced(i + 2, window.pads[i], x.shape[i + 2]);
  copy(padded.with(inside), x);

  const int64_t segment = std::exchange(window.kernel.back(), 1) * x.shape[1];
  window.pads = Shape(2 * axes, 0);
  multiply_windows(WindowLocator(padded, window, out.shape, nullptr), segment, packed, filter, out,
                   epilogue);
}

}  // namespace

ConvMethod choose_conv_method(const Shape& filter, int64_t groups, const Shape& strides,
                              const Shape& dilations, const Shape& positions) {
  if (groups > 1 && filter[0] == groups && filter[1] == 1) return ConvMethod::depthwise;
  const Shape ones = {1, 1};
  if (groups != 1 || filter.slice(2, filter.size()) != Shape{3, 3} || strides != ones ||
      dilations != ones)
    return ConvMethod::direct;
  const int size = best_winograd_tile(filter[1], filter[0], positions);
  return size == 4 ? ConvMethod::winograd4 : size == 2 ? ConvMethod::winograd2 : ConvMethod::direct;
}

int64_t packed_size(const Filter& filter) {
  switch (filter.method) {
    case ConvMethod::direct:
      return filter.groups * packed_size(filter_depth(filter), filter.shape[0] / filter.groups);
    case ConvMethod::depthwise: return element_count(filter.shape);
    default:
      return winograd_points(tile_size(filter.method)) *
             packed_size(filter.shape[1], filter.shape[0]);
  }
}

void pack_filter(float* packed, const View& weights, const Filter& filter) {
  const int rank = weights.rank();
  if (filter.method == ConvMethod::depthwise) {
    Shape order = axis_range(1, rank);
    order.push_back(0);
    return copy({Layout::dense(weights.dtype, weights.shape, order), packed}, weights);
  }
  if (filter.method != ConvMethod::direct)
    return pack_winograd(packed, weights, tile_size(filter.method));
  const Readable by_tap = Readable::contiguous(weights.with(weights.permuted(channels_last(rank))));
  const Layout matrices =
      *by_tap.reshaped({filter.groups, filter.shape[0] / filter.groups, filter_depth(filter)});
  pack_matrices(packed, by_tap.with(matrices.permuted({0, 2, 1})));
}

void conv(const View& x, const float* packed, const Filter& filter, const Window& window,
          const View& out, const Epilogue& epilogue) {
  if (filter.method == ConvMethod::depthwise)
    return depthwise_conv(x, packed, window, out, epilogue);
  if (filter.method != ConvMethod::direct)
    return winograd_conv(x, packed, tile_size(filter.method), window, out, epilogue);
  if (filter.groups == 1 && x.shape[1] < kFewChannels && window.kernel.back() > 1 &&
      window.dilations.back() == 1) {
    return conv_by_rows(x, packed, filter, window, out, epilogue);
  }
  const Readable input = channels_adjacent(x);
  const std::vector<float> zeros(x.shape[1]);
  multiply_windows(WindowLocator(input, window, out.shape, zeros.data()), filter.shape[1], packed,
                   filter, out, epilogue);
}

}  // namespace alnico::cpu
