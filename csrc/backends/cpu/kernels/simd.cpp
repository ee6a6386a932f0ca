#include "backends/cpu/kernels/simd.h"

#include <atomic>
#include <cstdlib>

#include "core/error.h"
#include "core/os/cpu_features.h"

namespace alnico::cpu {

extern const Simd simd_baseline, simd_avx2, simd_avx512, simd_neon;

namespace {

std::atomic<const Simd*> chosen = nullptr;

const Simd& choose() {
  const std::vector<const Simd*> sets = usable_simd();
  const char* wanted = std::getenv("ALNICO_ISA");
  if (!wanted || !*wanted) return *sets.back();
  std::vector<std::string_view> names;
  for (const Simd* set : sets) {
    if (names.emplace_back(set->name) == wanted) return *set;
  }
  fail(ErrorKind::value, "ALNICO_ISA is '", wanted, "', but this machine has only ", join(names));
}

}  // namespace

std::vector<const Simd*> usable_simd() {
#if defined(__aarch64__)
  return {&simd_neon};
#else
  std::vector<const Simd*> sets = {&simd_baseline};
#if defined(__x86_64__)
  if (os::cpu_features().avx2_fma) sets.push_back(&simd_avx2);
  if (os::cpu_features().avx512) sets.push_back(&simd_avx512);
#endif
  return sets;
#endif
}

const Simd& simd() {
  if (!chosen.load(std::memory_order_relaxed)) force_simd(choose());
  return *chosen.load(std::memory_order_relaxed);
}

const StoredFloats* stored_floats(DType dtype) {
  switch (dtype) {
    case DType::float32: return &simd().float32;
    case DType::float16: return &simd().float16;
    case DType::bfloat16: return &simd().bfloat16;
    default: return nullptr;
  }
}

void force_simd(const Simd& set) { chosen = &set; }

}  // namespace alnico::cpu
