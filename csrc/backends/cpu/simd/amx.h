// The innermost loops on Intel's matrix units, as a table that is also built from an emulation.
#pragma once

#include "backends/cpu/simd/int8.h"

namespace alnico::cpu {

// A tile has this many rows, of as many 32-bit words. A block is two by two tiles.
inline constexpr int kAmxSide = 16, kAmxBlock = 2 * kAmxSide;

// c = a @ b for some equally wide panels of the pairs of simd/bf16.h.
struct AmxPanels {
  const float* a;  // It has room for whole tiles, and zeros from `depth` to the end of each.
  int64_t a_stride, rows, depth;
  const float* b;
  int64_t width, b_stride;  // The length of a panel's rows, and the distance to the next panel.
  int64_t columns;
  float* c;
  int64_t c_stride;
  TileEpilogue finish;
  const float* next_b;  // The `b` of a later call.
};

struct AmxKernels {
  const char* name;
  void (*bf16)(const AmxPanels&);
  Int8Kernels int8;
};

}  // namespace alnico::cpu
