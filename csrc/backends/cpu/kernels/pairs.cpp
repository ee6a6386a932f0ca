#include "backends/cpu/kernels/pairs.h"

#include <cstdlib>
#include <string_view>

#if defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

#include "backends/cpu/kernels/readable.h"
#include "backends/cpu/kernels/simd.h"
#include "core/arrangement.h"
#include "core/threads.h"

namespace alnico::cpu {

extern const PairKernels pairs_baseline, pairs_avx2, pairs_avx512, pairs_avx512_bf16, pairs_neon,
    pairs_neon_bf16;

namespace {

bool has_instruction() {
#if defined(__x86_64__)
  return simd().lanes == 16 && __builtin_cpu_supports("avx512bf16");
#elif defined(__aarch64__) && defined(__linux__)
  return getauxval(AT_HWCAP2) & HWCAP2_BF16;
#else
  return false;
#endif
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
#if defined(__x86_64__)
  // Recent Intel cores take longer over the instruction than over the two FMAs that it replaces.
  if (__builtin_cpu_is("intel")) return false;
#endif
  return has_instruction();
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
