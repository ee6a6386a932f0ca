// The three ways to store a batch of channels, and conversion between them.
#pragma once

#include "core/tensor.h"

namespace alnico {

// Below rank 2 they are all the same.
enum class Format {
  nhwc,    // (N, spatial..., C)
  nchw,    // (N, C, spatial...)
  nc4hw4,  // (ceil(C / 4), N, spatial..., 4), padded with zeros
};

Format parse_format(std::string_view name);

// The shape in which a format stores a tensor whose own is (N, C, spatial...).
Shape stored_shape(const Shape& shape, Format format);

// Between (N, C, spatial...) and (N, spatial..., C).
Shape channels_last(Shape items);
Shape channels_first(Shape items);

// A tensor in one of the formats.
struct Formatted {
  Shape shape;  // Channels first, whatever the format.
  Format format;
  Tensor stored;  // Of the stored shape, with any strides.

  static Formatted plain(const Tensor& tensor) { return {tensor.shape(), Format::nchw, tensor}; }
};

// Copies between tensors of one type and shape, on any devices. They may overlap.
void convert(const Formatted& target, const Formatted& source);

// The elements as row-major host memory in a format: the tensor's own if that fits, else a copy.
Tensor map_to_host(const Formatted& source, Format format);

}  // namespace alnico
