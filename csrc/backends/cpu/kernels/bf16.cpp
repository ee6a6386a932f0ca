#include "backends/cpu/kernels/bf16.h"

#include <cstdlib>
#include <string_view>

#include "backends/cpu/kernels/readable.h"
#include "backends/cpu/kernels/simd.h"
#include "core/arrangement.h"
#include "core/os/cpu_features.h"
#include "core/threads.h"

namespace alnico::cpu {

extern const Bf16Kernels bf16_baseline, bf16_avx2, bf16_avx512, bf16_avx512_bf16, bf16_neon,
    bf16_neon_bf16;

namespace {

bool has_instruction() {
  return (simd().lanes == 16 && os::cpu_features().avx512_bf16) || os::cpu_features().neon_bf16;
}

}  // namespace

const Bf16Kernels& bf16_kernels() {
#if defined(__aarch64__)
  return has_instruction() ? bf16_neon_bf16 : bf16_neon;
#elif defined(__x86_64__)
  if (has_instruction()) return bf16_avx512_bf16;
  return simd().lanes == 16 ? bf16_avx512 : simd().lanes == 8 ? bf16_avx2 : bf16_baseline;
#else
  return bf16_baseline;
#endif
}

bool bf16_is_worthwhile() {
  const char* setting = std::getenv("ALNICO_BFLOAT16");
  if (setting && *setting) {
    if (setting == std::string_view("always")) return true;
    fail(ErrorKind::value, "ALNICO_BFLOAT16 is '", setting, "', but its only value is 'always'");
  }
  // Recent Intel cores take longer over the instruction than over the two FMAs that it replaces.
  return has_instruction() && !os::cpu_features().is_intel;
}

void round_to_bf16(const View& x, int axis, const View& out) {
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
