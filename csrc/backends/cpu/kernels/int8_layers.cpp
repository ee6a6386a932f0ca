#include "backends/cpu/kernels/int8_layers.h"

#include "backends/cpu/kernels/depthwise_rows.h"
#include "backends/cpu/kernels/int8_matmul.h"
#include "core/threads.h"
#include "core/widest.h"

namespace alnico::cpu {
namespace {

// Calls `body(cells, first pixel)` for runs of pixels that cover the output.
void for_each_byte_run(const View& x, const Window& window, uint8_t padding, const View& out,
                       FunctionRef<void(const ByteRows&, int64_t)> body) {
  constexpr int64_t kPixels = 8 * kTileRows;
  const Readable input = channels_adjacent(x);
  const std::vector<uint8_t> outside(x.shape[1], padding);
  const WindowLocator locator(input, window, out.shape, outside.data());
  parallel_for(locator.pixels(), locator.taps() * x.shape[1], [&](int64_t first, int64_t last) {
    const Buffer cells(locator.taps() * std::min(kPixels, last - first) * sizeof(void*));
    for (int64_t pixel = first; pixel < last; pixel += kPixels) {
      const int64_t count = std::min(kPixels, last - pixel);
      locator.locate(pixel, count, cells.data<const uint8_t*>());
      body({cells.data<const uint8_t*>(), 0, count, locator.taps(), x.shape[1]}, pixel);
    }
  });
}

template <class Byte>
void take_largest(uint8_t* out, int64_t stride, ByteRows x) {
  for (int64_t pixel = 0; pixel < x.rows; ++pixel) {
    Byte* __restrict peaks = reinterpret_cast<Byte*>(out + pixel * stride);
    std::fill_n(peaks, x.length, std::numeric_limits<Byte>::min());
    for (int64_t tap = 0; tap < x.segments; ++tap) {
      const Byte* __restrict cell = reinterpret_cast<const Byte*>(x.starts[tap * x.rows + pixel]);
      for (int64_t c = 0; c < x.length; ++c) peaks[c] = std::max(peaks[c], cell[c]);
    }
  }
}

}  // namespace

void int8_conv(const View& x, int32_t x_zero, const int32_t* packed, int64_t groups,
               const Window& window, const View& out, const Requantization& requantization) {
  const Taps taps(x, groups, window, x_zero);
  const WindowLocator locator(taps.input(), taps.window(), out.shape, taps.outside());
  const auto locate_rows = [&](int64_t first, int64_t count, const uint8_t** starts) {
    locator.locate(first, count, starts);
  };
  int8_gemm({groups,
             locator.pixels(),
             out.shape[1] / groups,
             locator.taps(),
             taps.length(),
             locate_rows,
             x.dtype == DType::int8,
             x_zero,
             packed,
             {out.data(), pixel_stride(out), requantization}});
}

void int8_depthwise_conv(const View& x, int32_t x_zero, const float* weights, const Window& window,
                         const View& out, const Requantization& requantization) {
  const Int8Kernels& kernels = vector_int8_kernels();
  const ByteFormat format = {x.dtype == DType::int8, x_zero};
  const Int8Results results = {out.data(), pixel_stride(out), requantization};
  if (const auto slide = find_row_kernel(kernels.depthwise_row, window)) {
    return for_each_depthwise_row<uint8_t>(x, weights, window, out.shape,
                                           [&](const DepthwiseRow<uint8_t>& row, int64_t first) {
                                             slide(row, format, results.at(first, 0));
                                           });
  }
  for_each_byte_run(x, window, x_zero, out, [&](const ByteRows& cells, int64_t first) {
    kernels.depthwise(cells, weights, format, results.at(first, 0));
  });
}

void int8_max_pool(const View& x, const Window& window, const View& out) {
  const bool is_signed = x.dtype == DType::int8;
  const auto kernel = is_signed ? widest<take_largest<int8_t>>() : widest<take_largest<uint8_t>>();
  for_each_byte_run(
      x, window, is_signed ? INT8_MIN : 0, out, [&](const ByteRows& cells, int64_t first) {
        kernel(out.data<uint8_t>() + first * pixel_stride(out), pixel_stride(out), cells);
      });
}

void int8_add(const View& a, const View& b, Int8Sum sum, const View& out) {
  const Shape order = out.memory_order();
  const Readable left = Readable::in_order(a, order), right = Readable::in_order(b, order);
  parallel_for(out.size(), 1, [&](int64_t first, int64_t last) {
    Int8Sum part = sum;
    part.a = left.data<uint8_t>() + first;
    part.b = right.data<uint8_t>() + first;
    vector_int8_kernels().add(out.data<uint8_t>() + first, part, last - first);
  });
}

}  // namespace alnico::cpu
