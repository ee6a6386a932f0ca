// Kernels that move or make elements without looking at them.

#include <numeric>

#include "backends/cpu/kernel.h"
#include "core/arrangement.h"
#include "ops/creation.h"
#include "ops/padding.h"
#include "ops/shape.h"

namespace alnico::cpu {
namespace {

void concat(const Launch& launch) {
  const View& out = launch.outputs[0];
  const int axis = launch.attrs["axis"].integer();
  int64_t start = 0;
  for (const View& part : launch.inputs) {
    const View place = out.with(out.sliced(axis, start, part.shape[axis]));
    if (part.data() != place.data()) copy(place, part);  // A program may have written it there.
    start += part.shape[axis];
  }
}

Shape concat_order(Views inputs, const Attrs&, const Shape&) {
  return largest(inputs).memory_order();
}

Shape first_order(Views inputs, const Attrs&, const Shape&) { return inputs[0].memory_order(); }

// Whether the parts surely leave no gap. Nothing before this has checked that they do not overlap.
bool covers(Views parts, const Shape& starts, const Shape& steps, const Layout& whole) {
  constexpr size_t kMostParts = 64;
  if (parts.size() > kMostParts) return false;
  int64_t count = 0;
  for (size_t i = 0; i < parts.size(); count += parts[i++].size()) {
    for (size_t j = 0; j < i; ++j) {
      bool is_apart = false;
      for (int axis = 0; axis < whole.rank(); ++axis) {
        const int64_t gap = starts[i * whole.rank() + axis] - starts[j * whole.rank() + axis];
        const int64_t places = gap / steps[axis];
        is_apart |= gap % steps[axis] != 0 || places >= parts[j].shape[axis] ||
                    -places >= parts[i].shape[axis];
      }
      if (!is_apart) return false;
    }
  }
  return count == whole.size();
}

void interleave(const Launch& launch) {
  const View& out = launch.outputs[0];
  const Shape starts = launch.attrs["starts"].integers(), steps = launch.attrs["steps"].integers();

  if (!covers(launch.inputs, starts, steps, out)) {
    constexpr double kZero[2] = {};
    copy(out, {{out.dtype, out.shape, Shape(out.rank(), 0)}, const_cast<double*>(kZero)});
  }
  for (int i = 0; i < std::ssize(launch.inputs); ++i) {
    const View& part = launch.inputs[i];
    if (part.size() > 0) copy(out.with(interleaved_part(out, part.shape, i, starts, steps)), part);
  }
}

// Whether each border is one repeated element, or a part of the inside that it does not overlap.
bool accepts_extend(const Call& call) {
  using enum ops::Boundary;
  const ops::Boundary boundary = call.attr("mode").as<ops::Boundary>();
  if (boundary == constant || boundary == edge) return true;
  for (int axis = 0; axis < call[0].rank(); ++axis) {
    const Dim count = max(call.attr("before").dims()[axis], call.attr("after").dims()[axis]);
    if (count != 0 && !surely_less(count, call[0].size(axis))) return false;
  }
  return boundary != antiwrap;
}

// Copies the inside once, and then grows it along one axis after another.
void extend(const Launch& launch, ops::Boundary boundary) {
  using enum ops::Boundary;
  const View &x = launch.inputs[0], &out = launch.outputs[0];
  const Shape before = launch.attrs["before"].integers(), after = launch.attrs["after"].integers();
  const auto region = [&](int whole_axes) {
    Layout layout = out;
    for (int axis = whole_axes; axis < x.rank(); ++axis)
      layout = layout.sliced(axis, before[axis], x.shape[axis]);
    return layout;
  };
  copy(out.with(region(0)), x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Layout grown = region(axis + 1);
    const int64_t first = before[axis], end = first + x.shape[axis], skips = boundary == reflect;
    const auto fill = [&](int64_t at, int64_t count, int64_t nearest, int64_t mirrored,
                          int64_t wrapped) {
      const View border = out.with(grown.sliced(axis, at, count));
      if (border.size() == 0) return;
      const View source = boundary == constant ? launch.inputs[1]
                          : boundary == edge   ? out.with(grown.sliced(axis, nearest, 1))
                          : boundary == wrap   ? out.with(grown.sliced(axis, wrapped, count))
                                               : out.with(grown.sliced(axis, mirrored, count, -1));
      copy(border, source.with(source.broadcast_to(border.shape)));
    };
    fill(0, first, first, 2 * first - 1 + skips, end - first);
    fill(end, after[axis], end - 1, end - 1 - skips, first);
  }
}

void iota(const Launch& launch) {
  const View& out = launch.outputs[0];
  std::iota(out.data<int64_t>(), out.data<int64_t>() + out.size(), int64_t{0});
}

Tensors read_size(Views inputs, const Attrs&) {
  const int64_t size = *inputs[0].data<int64_t>();
  if (size < 0) fail(ErrorKind::value, "expected a size of at least 0, got ", size);
  return {Tensor::empty(DType::bool_, {size, 0})};
}

const Registration movement_operations = {
    {ops::copy, {.run = [](const Launch& launch) { copy(launch.outputs[0], launch.inputs[0]); }}},
    {ops::concat, {.run = concat, .order = concat_order}},
    {ops::interleave, {.run = interleave, .order = concat_order}},
    {ops::pad,
     {.run = [](const Launch& l) { extend(l, ops::Boundary::constant); }, .order = first_order}},
    {ops::extend,
     {.accepts = accepts_extend,
      .run = [](const Launch& l) { extend(l, l.attrs["mode"].as<ops::Boundary>()); },
      .order = first_order}},
    {ops::iota, {.run = iota}},
    {ops::read_size, {.run_dynamic = read_size}},
};

}  // namespace
}  // namespace alnico::cpu
