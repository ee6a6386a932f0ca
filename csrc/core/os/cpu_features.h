// What this processor can do, asked once.
#pragma once

namespace alnico::os {

struct CpuFeatures {
  // x86-64. Each is set only if the system also saves the registers that it needs.
  bool avx2_fma = false;
  bool avx_vnni = false;
  bool avx512 = false;  // F, BW and DQ.
  bool avx512_vnni = false;
  bool avx512_bf16 = false;
  bool is_intel = false;

  // aarch64, beyond NEON.
  bool neon_dot = false;
  bool neon_bf16 = false;
};

const CpuFeatures& cpu_features();

// Whether the processor has Intel's matrix units, for bfloat16 and int8, and the system lets this
// process use them. The first call asks it to.
bool enable_amx();

}  // namespace alnico::os
