#include "backends/cpu/kernels/window.h"

#include <cstring>

namespace alnico::cpu {

Readable channels_adjacent(const View& x) {
  return {x, x.shape[1] <= 1 || x.strides[1] == 1, channels_last(x.rank())};
}

Taps::Taps(const View& x, int64_t groups, Window window, uint8_t fill)
    : window_(std::move(window)),
      length_(x.shape[1] / groups),
      outside_(x.shape[1] * size_of(x.dtype), fill) {
  // With large strides or dilations, a padded copy could dwarf both the input and the result.
  constexpr int64_t kMostCopiedPadding = 256;
  if (groups > 1 || length_ >= kFewChannels || window_.kernel.back() == 1 ||
      window_.dilations.back() > 1 || std::ranges::max(window_.pads) > kMostCopiedPadding) {
    input_ = adjacent_.emplace(channels_adjacent(x));
    return;
  }
  const int axes = window_.kernel.size();
  Shape shape = x.shape;
  for (int i = 0; i < axes; ++i) shape[i + 2] += window_.pads[i] + window_.pads[i + axes];
  Layout inside = Layout::dense(x.dtype, shape, channels_last(x.rank()));
  padded_ = Buffer(inside.bytes());
  input_ = {inside, padded_.data()};
  if (shape != x.shape) std::memset(input_.data(), fill, input_.bytes());
  for (int i = 0; i < axes; ++i) inside = inside.sliced(i + 2, window_.pads[i], x.shape[i + 2]);
  copy(input_.with(inside), x);
  length_ *= std::exchange(window_.kernel.back(), 1);
  window_.pads = Shape(2 * axes, 0);
}

WindowLocator::WindowLocator(const View& x, const Window& window, const Shape& out_shape,
                             const void* outside)
    : data_(x.data()), outside_(outside), image_pitch_(x.strides[0]), pixels_(out_shape[0]) {
  const int rank = window.kernel.size();
  for (int i = 0; i < rank; ++i) {
    axes_[3 - rank + i] = {x.shape[i + 2],        out_shape[i + 2],    window.kernel[i],
                           window.strides[i],     window.dilations[i], window.pads[i],
                           window.pads[i + rank], x.strides[i + 2]};
    pixels_ *= out_shape[i + 2];
  }
  const auto& [d, h, w] = axes_;
  for (int64_t i = 0; i < d.kernel; ++i) {
    for (int64_t j = 0; j < h.kernel; ++j) {
      for (int64_t k = 0; k < w.kernel; ++k) {
        offsets_.push_back(i * d.dilation * d.pitch + j * h.dilation * h.pitch +
                           k * w.dilation * w.pitch);
      }
    }
  }
}

template <class T>
void WindowLocator::locate(int64_t first, int64_t count, const T** cells) const {
  const T *data = static_cast<const T*>(data_), *outside = static_cast<const T*>(outside_);
  const auto& [d, h, w] = axes_;
  const auto is_inside = [](const Axis& axis, int64_t at) { return at >= 0 && at < axis.size; };
  // One output row at a time, along which each tap moves evenly.
  for (int64_t done = 0, length; done < count; done += length) {
    const int64_t row = (first + done) / w.positions, column = first + done - row * w.positions;
    const int64_t plane = row / h.positions, image = plane / d.positions;
    const int64_t z = (plane - image * d.positions) * d.stride - d.before;
    const int64_t y = (row - plane * h.positions) * h.stride - h.before,
                  x = column * w.stride - w.before;
    const int64_t origin = image * image_pitch_ + z * d.pitch + y * h.pitch + x * w.pitch;
    length = std::min(count - done, w.positions - column);
    for (int64_t i = 0, tap = 0; i < d.kernel; ++i) {
      for (int64_t j = 0; j < h.kernel; ++j) {
        const bool row_inside =
            is_inside(d, z + i * d.dilation) && is_inside(h, y + j * h.dilation);
        for (int64_t k = 0; k < w.kernel; ++k, ++tap) {
          const T** line = cells + tap * count + done;
          // The pixels from `low` to `high` have this tap inside.
          const int64_t at = x + k * w.dilation, jump = w.stride * w.pitch;
          int64_t low = 0, high = row_inside ? length : 0;
          while (low < high && at + low * w.stride < 0) ++low;
          while (low < high && at + (high - 1) * w.stride >= w.size) --high;
          std::fill(line, line + low, outside);
          for (int64_t p = low, offset = origin + offsets_[tap] + low * jump; p < high;
               ++p, offset += jump)
            line[p] = data + offset;
          std::fill(line + high, line + length, outside);
        }
      }
    }
  }
}

template void WindowLocator::locate(int64_t, int64_t, const float**) const;
template void WindowLocator::locate(int64_t, int64_t, const uint8_t**) const;

int64_t WindowLocator::count_inside(int64_t pixel, bool padded) const {
  int64_t count = 1;
  for (int i = 2; i >= 0; --i) {
    const Axis& axis = axes_[i];
    const int64_t start = pixel % axis.positions * axis.stride - axis.before;
    const int64_t low = padded ? -axis.before : 0, high = axis.size + (padded ? axis.after : 0);
    const auto taps_before = [&](int64_t at) {
      return std::clamp<int64_t>(ceil_div(at - start, axis.dilation), 0, axis.kernel);
    };
    count *= taps_before(high) - taps_before(low);
    pixel /= axis.positions;
  }
  return count;
}

}  // namespace alnico::cpu
