// The geometry of convolution and pooling. Tensors have the shape (batch, channels, spatial...),
// and kernels read and write them with the channels innermost.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/kernels/readable.h"
#include "core/arrangement.h"

namespace alnico::cpu {

// One entry per spatial axis, of which there are at most 3. `pads` has those before, then those
// after.
struct Window {
  Shape kernel, strides, dilations, pads;
};

// From one pixel of a result to the next. It exceeds the channels in a part of a concatenation.
inline int64_t pixel_stride(const View& out) { return out.strides.back(); }

// `x`, with adjacent channels.
Readable channels_adjacent(const View& x);

// With fewer channels than this, one tap is too short a run to work on.
inline constexpr int64_t kFewChannels = 16;

// An input as its windows are best read. Usually a tap is a run of one group's channels. With few
// of those, it is a whole row of the window, in a padded, dense copy.
class Taps {
 public:
  // Each byte of the padding is `fill`.
  Taps(const View& x, int64_t groups, Window window, uint8_t fill = 0);

  const View& input() const { return input_; }
  const Window& window() const { return window_; }
  int64_t length() const { return length_; }
  const void* outside() const { return outside_.data(); }

 private:
  Window window_;
  int64_t length_;
  std::optional<Readable> adjacent_;
  Buffer padded_;
  View input_;
  std::vector<uint8_t> outside_;
};

// Finds the input pixels under each output pixel. Output pixels are numbered over the batch and
// the spatial axes, and taps over the kernel, both row-major.
class WindowLocator {
 public:
  // Cells in the padding are `outside`, which holds a value for each channel.
  WindowLocator(const View& x, const Window& window, const Shape& out_shape, const void* outside);

  int64_t taps() const { return offsets_.size(); }
  int64_t pixels() const { return pixels_; }

  // Writes tap t of pixel `first + p` to cells[t * count + p].
  template <class T>
  void locate(int64_t first, int64_t count, const T** cells) const;
  // How many of a pixel's taps lie in the input, or with `padded`, in it or its padding.
  int64_t count_inside(int64_t pixel, bool padded) const;

 private:
  struct Axis {
    int64_t size = 1, positions = 1, kernel = 1, stride = 1, dilation = 1, before = 0, after = 0;
    int64_t pitch = 0;  // The input's stride.
  };

  const void *data_, *outside_;
  int64_t image_pitch_, pixels_;
  Axis axes_[3];
  Shape offsets_;
};

}  // namespace alnico::cpu
