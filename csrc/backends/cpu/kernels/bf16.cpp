#include "backends/cpu/kernels/bf16.h"

#include <cstdlib>
#include <string_view>

#include "backends/cpu/kernels/amx.h"
#include "backends/cpu/kernels/readable.h"
#include "backends/cpu/kernels/simd.h"
#include "core/arrangement.h"
#include "core/os/cpu_features.h"
#include "core/threads.h"

namespace alnico::cpu {

extern const Bf16Kernels bf16_avx512_bf16, bf16_neon_bf16;

namespace {

bool has_instruction() {
  return (simd().lanes == 16 && os::cpu_features().avx512_bf16) || os::cpu_features().neon_bf16;
}

}  // namespace

const Bf16Kernels& bf16_kernels() {
#if defined(__aarch64__)
  if (has_instruction()) return bf16_neon_bf16;
#elif defined(__x86_64__)
  if (has_instruction()) return bf16_avx512_bf16;
#endif
  return *simd().emulated_bf16;
}

bool bf16_is_worthwhile() {
  const char* setting = std::getenv("ALNICO_BFLOAT16");
  if (setting && *setting) {
    if (setting == std::string_view("always")) return true;
    fail(ErrorKind::value, "ALNICO_BFLOAT16 is '", setting, "', but its only value is 'always'");
  }
  if (amx()) return true;
  // Recent Intel cores take longer over the instruction than over the two FMAs that it replaces.
  return has_instruction() && !os::cpu_features().is_intel;
}

const char* bf16_method() { return amx() ? amx()->name : bf16_kernels().name; }

Shape bf16_order(const Layout& x, int axis) {
  const bool pairs_rows = x.rank() == 2 && axis == 0 && x.strides[1] == 1;
  return with_innermost(pairs_rows ? 1 : axis, x.rank());
}

void round_to_bf16(const View& x, int axis, const View& out) {
  if (bf16_order(x, axis).back() != axis) {
    return parallel_for(out.shape[0], 2 * x.shape[1], [&](int64_t first, int64_t last) {
      for (int64_t k = first; k < last; ++k) {
        const float* const row = x.data<float>() + 2 * k * x.strides[0];
        bf16_kernels().round_rows(out.data<float>() + k * x.shape[1], row,
                                  2 * k + 1 < x.shape[0] ? row + x.strides[0] : nullptr,
                                  x.shape[1]);
      }
    });
  }
  const Readable source = Readable::in_order(x, with_innermost(axis, x.rank()));
  const auto round = bf16_kernels().round;
  const int64_t length = x.shape[axis], pairs = out.shape[axis];
  parallel_for(out.size() / pairs, length, [&](int64_t first, int64_t last) {
    const int64_t step = length % 2 ? 1 : last - first;  // Even rows run on into each other.
    for (int64_t row = first; row < last; row += step)
      round(out.data<float>() + row * pairs, source.data<float>() + row * length, step * length);
  });
}

}  // namespace alnico::cpu
