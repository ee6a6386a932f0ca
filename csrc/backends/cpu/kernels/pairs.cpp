#include "backends/cpu/kernels/pairs.h"

#include <cstdlib>
#include <string_view>

#include "backends/cpu/kernels/readable.h"
#include "backends/cpu/kernels/simd.h"
#include "core/arrangement.h"
#include "core/os/cpu_features.h"
#include "core/threads.h"

namespace alnico::cpu {

extern const PairKernels pairs_baseline, pairs_avx2, pairs_avx512, pairs_avx512_bf16, pairs_neon,
    pairs_neon_bf16;

namespace {

bool has_instruction() {
  return (simd().lanes == 16 && os::cpu_features().avx512_bf16) || os::cpu_features().neon_bf16;
}

}  // namespace

const PairKernels& pair_kernels() {
#if defined(__aarch64__)
  return has_instruction() ? pairs_neon_bf16 : pairs_neon;
#elif defined(__x86_64__)
  if (has_instruction()) return pairs_avx512_bf16;
  return simd().lanes == 16 ? pairs_avx512 : simd().lanes == 8 ? pairs_avx2 : pairs_baseline;
#else
  return pairs_baseline;
#endif
}

bool pairs_are_worthwhile() {
  const char* setting = std::getenv("ALNICO_BFLOAT16");
  if (setting && *setting) {
    if (setting == std::string_view("always")) return true;
    fail(ErrorKind::value, "ALNICO_BFLOAT16 is '", setting, "', but its only value is 'always'");
  }
  // Recent Intel cores take longer over the instruction than over the two FMAs that it replaces.
  return has_instruction() && !os::cpu_features().is_intel;
}

void round_to_pairs(const View& x, int axis, const View& out) {
  const Readable source = Readable::in_order(x, with_innermost(axis, x.rank()));
  const auto round = pair_kernels().round;
  const int64_t length = x.shape[axis], pairs = out.shape[axis];
  parallel_for(out.size() / pairs, length, [&](int64_t first, int64_t last) {
    const int64_t step = length % 2 ? 1 : last - first;  // Even rows run on into each other.
    for (int64_t row = first; row < last; row += step)
      round(out.data<float>() + row * pairs, source.data<float>() + row * length, step * length);
  });
}

}  // namespace alnico::cpu
