// Kernels that move or make elements without looking at them.

#include <numeric>

#include "backends/cpu/kernel.h"
#include "core/arrangement.h"
#include "ops/creation.h"
#include "ops/shape.h"

namespace alnico::cpu {
namespace {

void concat(const Launch& launch) {
  const View& out = launch.outputs[0];
  const int axis = launch.attrs["axis"].integer();
  int64_t start = 0;
  for (const View& part : launch.inputs) {
    copy(out.with(out.sliced(axis, start, part.shape[axis])), part);
    start += part.shape[axis];
  }
}

Shape concat_order(Views inputs, const Attrs&, const Shape&) {
  return largest(inputs).memory_order();
}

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

void iota(const Launch& launch) {
  const View& out = launch.outputs[0];
  std::iota(out.data<int64_t>(), out.data<int64_t>() + out.size(), int64_t{0});
}

Tensors read_size(Views inputs, const Attrs&) {
  const int64_t size = *inputs[0].data<int64_t>();
  if (size < 0) fail(ErrorKind::value, "expected a size of at least 0, got ", size);
  return {Tensor::empty(DType::bool_, {size, 0})};
}

const Registration registration = {
    {ops::copy, {.run = [](const Launch& launch) { copy(launch.outputs[0], launch.inputs[0]); }}},
    {ops::concat, {.run = concat, .order = concat_order}},
    {ops::interleave, {.run = interleave, .order = concat_order}},
    {ops::iota, {.run = iota}},
    {ops::read_size, {.run_dynamic = read_size}},
};

}  // namespace
}  // namespace alnico::cpu
