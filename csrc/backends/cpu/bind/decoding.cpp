#include "ops/decoding.h"

#include "backends/cpu/kernel.h"
#include "backends/cpu/kernels/cached_attention.h"
#include "backends/cpu/kernels/simd.h"
#include "core/arrangement.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

void run_cached_attention(const Launch& launch) {
  const Views in = launch.inputs;
  const Attr& window = launch.attrs["window"];
  cached_attention(in[0], in[1], in[2], in[3], launch.attrs["scale"].real(),
                   window.is_none() ? INT64_MAX : window.integer(), launch.outputs[0]);
}

// The members of a pair are neighbours, or else half a row apart.
template <bool kInterleaved>
void rotate_row(float* __restrict out, const float* x, const float* cos, const float* sin,
                int64_t pairs, bool has_table_per_feature) {
  const auto rotate = [&](auto entry_of) {
    for (int64_t i = 0; i < pairs; ++i) {
      const int64_t a = kInterleaved ? 2 * i : i, b = kInterleaved ? a + 1 : a + pairs;
      out[a] = x[a] * cos[entry_of(i, a)] - x[b] * sin[entry_of(i, a)];
      out[b] = x[b] * cos[entry_of(i, b)] + x[a] * sin[entry_of(i, b)];
    }
  };
  if (has_table_per_feature) return rotate([](int64_t, int64_t feature) { return feature; });
  rotate([](int64_t pair, int64_t) { return pair; });
}

void run_rotary_embedding(const Launch& launch) {
  const View& out = launch.outputs[0];
  const Readable x = Readable::rows(launch.inputs[0]), cos = Readable::rows(launch.inputs[1]),
                 sin = Readable::rows(launch.inputs[2]);
  const int64_t features = x.shape.back(), size = launch.attrs["size"].integer();
  const auto rotate = launch.attrs["interleaved"].flag() ? rotate_row<true> : rotate_row<false>;
  const StridedLoop<4> rows(x.shape.slice(0, x.rank() - 1),
                            {&out.strides, &x.strides, &cos.strides, &sin.strides});
  parallel_for(rows.size(), 2 * features, [&](int64_t first, int64_t last) {
    rows.for_each_run(first, last, [&](auto at, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        float* const y = out.data<float>() + at[0];
        const float* const row = x.data<float>() + at[1];
        rotate(y, row, cos.data<float>() + at[2], sin.data<float>() + at[3], size / 2,
               cos.shape.back() == size);
        std::copy(row + size, row + features, y + size);
        for (int k = 0; k < 4; ++k) at[k] += rows.inner().strides[k];
      }
    });
  });
}

Shape like_first_input(Views inputs, const Attrs&, const Shape& result) {
  return order_with_rows(inputs[0], result.size());
}

const Registration decoding_operations = {
    {ops::cached_attention,
     {.accepts =
          [](const Call& call) { return is_float32(call) && stored_floats(call[1].dtype()); },
      .run = run_cached_attention,
      .order = like_first_input}},
    {ops::rotary_embedding,
     {.accepts = is_float32,
      .run = run_rotary_embedding,
      .order = like_first_input,
      .flops = [](Views, const Attrs&) { return 3.0; }}},
};

}  // namespace
}  // namespace alnico::cpu
