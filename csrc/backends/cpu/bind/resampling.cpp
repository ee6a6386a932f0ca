#include "ops/resampling.h"

#include "backends/cpu/bind/indices.h"
#include "backends/cpu/kernel.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

// The result lies in memory as x does, so both are blocks of slices of `width` adjacent elements.
void run_blend(const Launch& launch) {
  const View &given = launch.inputs[0], &out = launch.outputs[0];
  const Shape order = out.memory_order();
  const int axis = launch.attrs["axis"].integer();
  const Readable x = Readable::in_order(given, order);
  const Readable indices = Readable::contiguous(launch.inputs[1]);
  const Readable factors = Readable::contiguous(launch.inputs[2]);
  const int64_t taps = indices.shape[0], count = indices.shape[1], size = x.shape[axis];
  const int place = std::ranges::find(order, axis) - order.begin();
  const int64_t width = element_count(select(x.shape, order.slice(place + 1, order.size())));

  std::vector<int64_t> offsets(taps * count);
  for (int64_t i = 0; i < taps * count; ++i)
    offsets[i] = checked_index(indices.data<int64_t>()[i], size) * width;

  parallel_for(out.size() / width, 2 * taps * width, [&](int64_t first, int64_t last) {
    while (first < last) {
      const int64_t start = first % count, length = std::min(count - start, last - first);
      const float* block = x.data<float>() + first / count * size * width;
      float* results = out.data<float>() + first * width;
      // The slices of a short run stay in cache from one tap to the next.
      const int64_t run = std::min(length, ceil_div(2048, width));
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t* sources = offsets.data() + tap * count + start;
        const float* weights = factors.data<float>() + tap * count + start;
        const auto pass = [&](auto combine) {
          for (int64_t j = 0; width == 1 && j < run; ++j)
            results[j] = combine(results[j], weights[j] * block[sources[j]]);
          for (int64_t j = 0; width > 1 && j < run; ++j) {
            const float *slice = block + sources[j], weight = weights[j];
            float* sums = results + j * width;
            for (int64_t i = 0; i < width; ++i) sums[i] = combine(sums[i], weight * slice[i]);
          }
        };
        tap == 0 ? pass([](const float&, float term) { return term; }) : pass(std::plus<>());
      }
      first += run;
    }
  });
}

const Registration resampling_operations = {
    {ops::blend,
     {.accepts = is_float32,
      .run = run_blend,
      .order = [](Views inputs, const Attrs&, const Shape&) { return inputs[0].memory_order(); },
      .flops = [](Views inputs, const Attrs&) { return 2.0 * inputs[1].shape[0]; }}},
};

}  // namespace
}  // namespace alnico::cpu
