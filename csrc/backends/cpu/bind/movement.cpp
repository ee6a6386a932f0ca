// Kernels that move or make elements without looking at them.
#include <cstring>
#include <numeric>

#include "backends/cpu/kernel.h"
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
  const auto stored = [](const View& part) { return part.without_repeats().size(); };
  return std::ranges::max_element(inputs, {}, stored)->memory_order();
}

void interleave(const Launch& launch) {
  const View& out = launch.outputs[0];
  const Shape starts = launch.attrs["starts"].integers(), steps = launch.attrs["steps"].integers();

  std::memset(out.data(), 0, out.bytes());
  const int64_t* start = starts.data();
  for (const View& part : launch.inputs) {
    Layout place = out;
    for (int axis = 0; axis < out.rank(); ++axis, ++start) {
      if (part.size() > 0) place = place.sliced(axis, *start, part.shape[axis], steps[axis]);
    }
    if (part.size() > 0) copy(out.with(place), part);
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
