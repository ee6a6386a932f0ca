#include "core/os/cpu_features.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace alnico::os {
namespace {

CpuFeatures detect() {
  CpuFeatures has;
#if defined(__x86_64__)
  has.avx2_fma = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  has.avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512bw");
  has.avx512_vnni = __builtin_cpu_supports("avx512vnni");
  has.avx512_bf16 = __builtin_cpu_supports("avx512bf16");
  has.is_intel = __builtin_cpu_is("intel");
  // Older compilers have no name for AVX-VNNI.
  constexpr unsigned kAvxVnniBit = 1 << 4;
  unsigned eax = 0, unused;
  __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused);
  has.avx_vnni = has.avx2_fma && (eax & kAvxVnniBit);
#elif defined(__aarch64__) && defined(__linux__)
  has.neon_dot = getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
  has.neon_bf16 = getauxval(AT_HWCAP2) & HWCAP2_BF16;
#elif defined(__aarch64__) && defined(__APPLE__)
  // Every Apple chip has the dot product. From the M2 they have BFDOT too, which stays unused until
  // it is known to beat the two FMAs that it replaces.
  has.neon_dot = true;
#endif
  return has;
}

bool request_amx() {
#if defined(__x86_64__) && defined(__linux__)
  constexpr unsigned kBf16TilesAndInt8 = 1 << 22 | 1 << 24 | 1 << 25;
  unsigned edx = 0, unused;
  __get_cpuid_count(7, 0, &unused, &unused, &unused, &edx);
  // Linux saves the tiles only for a process that asks. Older headers lack these names.
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  return (edx & kBf16TilesAndInt8) == kBf16TilesAndInt8 &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

}  // namespace

const CpuFeatures& cpu_features() {
  static const CpuFeatures features = detect();
  return features;
}

bool enable_amx() {
  static const bool is_enabled = request_amx();
  return is_enabled;
}

}  // namespace alnico::os
