#include "runtime/format.h"

#include "core/device_memory.h"
#include "runtime/transfer.h"

namespace alnico {
namespace {

constexpr int64_t kLanes = 4;

// Channels as `blocks` blocks of `lanes`, from block `first` on.
struct Channels {
  int64_t first, blocks, lanes;
};

// A view of some channels whose shape is (blocks, N, spatial..., lanes) in every format.
Tensor blocked(const Formatted& x, Channels part) {
  Layout layout = x.stored.layout();
  if (x.format != Format::nc4hw4) {
    if (x.format == Format::nchw)
      layout = layout.permuted(channels_last(axis_range(0, x.shape.size())));
    layout.shape.insert(0, 0);
    layout.strides.insert(0, kLanes * layout.strides.back());
  }
  layout.offset += part.first * layout.strides[0];
  layout.shape[0] = part.blocks;
  layout.shape.back() = part.lanes;
  return x.stored.with(layout);
}

void clear(const Tensor& target) {
  const Tensor zero = allocate(Device(), target.dtype(), {});
  transfer(target, zero.with(zero.layout().broadcast_to(target.shape())));
}

bool is_stored_as(const Formatted& x, Format format) {
  return x.format == format || x.shape.size() < 2;
}

}  // namespace

Format parse_format(std::string_view name) {
  if (name == "nhwc") return Format::nhwc;
  if (name == "nchw") return Format::nchw;
  if (name == "nc4hw4") return Format::nc4hw4;
  fail(ErrorKind::value, "expected the layout 'nchw', 'nhwc' or 'nc4hw4', got '", name, "'");
}

Shape channels_last(Shape items) {
  if (items.size() > 2) std::rotate(items.begin() + 1, items.begin() + 2, items.end());
  return items;
}

Shape channels_first(Shape items) {
  if (items.size() > 2) std::rotate(items.begin() + 1, items.end() - 1, items.end());
  return items;
}

Shape stored_shape(const Shape& shape, Format format) {
  if (format == Format::nchw || shape.size() < 2) return shape;
  Shape stored = channels_last(shape);
  if (format == Format::nc4hw4)
    stored.insert(0, ceil_div(std::exchange(stored.back(), kLanes), kLanes));
  return stored;
}

void convert(const Formatted& target, const Formatted& source) {
  if (target.stored.dtype() != source.stored.dtype()) {
    fail(ErrorKind::type, "cannot copy ", source.stored.dtype(), " to ", target.stored.dtype());
  }
  if (target.shape != source.shape) {
    fail(ErrorKind::value, "cannot copy shape ", source.shape, " to shape ", target.shape,
         " (both with channels first)");
  }
  if (target.shape.contains(0)) return;
  if (is_stored_as(source, target.format)) return transfer(target.stored, source.stored);
  if (may_overlap(target.stored, source.stored)) {
    return convert(target, {source.shape, source.format, source.stored.clone()});
  }
  const auto copy = [&](Channels part) { transfer(blocked(target, part), blocked(source, part)); };
  const int64_t channels = target.shape[1], whole = channels / kLanes, rest = channels % kLanes;
  if (target.format != Format::nc4hw4 && source.format != Format::nc4hw4)
    return copy({0, 1, channels});
  copy({0, whole, kLanes});
  if (rest == 0) return;
  if (target.format == Format::nc4hw4) clear(blocked(target, {whole, 1, kLanes}));
  copy({whole, 1, rest});
}

Tensor map_to_host(const Formatted& source, Format format) {
  const Tensor& own = source.stored;
  if (is_stored_as(source, format) && own.layout().is_contiguous()) {
    if (const Tensor shared = shared_with_host(own)) return shared;
  }
  const Tensor host = Tensor::empty(own.dtype(), stored_shape(source.shape, format));
  convert({source.shape, format, host}, source);
  return host;
}

}  // namespace alnico
