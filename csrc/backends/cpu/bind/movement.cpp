// Kernels that move or make elements without looking at them.
#include <numeric>

#include "backends/cpu/kernel.h"
#include "core/threads.h"
#include "ops/creation.h"
#include "ops/indexing.h"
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

void take(const Launch& launch) {
  const View &x = launch.inputs[0], &out = launch.outputs[0];
  const Readable indices = Readable::contiguous(launch.inputs[1]);
  const int axis = launch.attrs["axis"].integer(), size = size_of(x.dtype);
  const int64_t length = x.shape[axis], count = indices.size();
  const Shape inner_strides = x.strides.slice(axis + 1, x.rank());
  const StridedLoop<1> outer(x.shape.slice(0, axis), {&x.strides}),
      inner(x.shape.slice(axis + 1, x.rank()), {&inner_strides});
  parallel_for(outer.size() * count, inner.size() + 8, [&](int64_t first, int64_t last) {
    std::byte* next = out.data() + first * inner.size() * size;
    for (int64_t block = first / count; block * count < last; ++block) {
      const std::byte* source = x.data() + outer.at(block)[0] * size;
      for (int64_t i = std::max<int64_t>(first - block * count, 0);
           i < std::min(count, last - block * count); ++i) {
        const int64_t index = indices.data<int64_t>()[i];
        if (index < -length || index >= length) {
          fail(ErrorKind::index, "index ", index, " is out of range for axis ", axis, " of size ",
               length);
        }
        const int64_t start = (index < 0 ? index + length : index) * x.strides[axis];
        inner.for_each_run(0, inner.size(), [&](const auto& at, int64_t run) {
          copy_run(next, 1, source + (start + at[0]) * size, inner.inner().strides[0], run, size);
          next += run * size;
        });
      }
    }
  });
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
    {ops::take, {.run = take}},
    {ops::iota, {.run = iota}},
    {ops::read_size, {.run_dynamic = read_size}},
};

}  // namespace
}  // namespace alnico::cpu
