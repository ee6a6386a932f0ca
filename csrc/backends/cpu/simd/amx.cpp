// The build defines ALNICO_SIMD_TABLE and ALNICO_SIMD_NAME, for the instructions and for their
// emulation.
#include "backends/cpu/simd/amx.h"

#include "backends/cpu/simd/amx_instructions.h"
#include "backends/cpu/simd/epilogue.h"
#include "backends/cpu/simd/int8_rows.h"

namespace alnico::cpu {
namespace {

constexpr int kWidestPanel = 64;

ALNICO_INLINE int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
ALNICO_INLINE int64_t parts(int64_t count, int64_t size) { return (count + size - 1) / size; }

// Spreads the fetching of memory that a later call needs over the steps of this one.
class Lookahead {
 public:
  Lookahead(const void* first, int64_t bytes, int64_t steps)
      : next_(static_cast<const char*>(first)),
        lines_(lesser(bytes / (64 * steps + 1) + 1, kMostLines)) {}

  ALNICO_INLINE void step() {
    for (int64_t i = 0; i < lines_; ++i, next_ += 64) __builtin_prefetch(next_, 0, 2);
  }

 private:
  static constexpr int64_t kMostLines = 8;  // More would hold the tiles' own loads up.

  const char* next_;
  int64_t lines_;
};

[[gnu::flatten]] void multiply_bf16(const AmxPanel& shared) {
  const AmxPanel p = shared;  // A copy, which the stores cannot alias.
  const int64_t steps = parts(p.depth, kAmxSide);
  // Tiles that would reach beyond the panel are read from a copy with zeros around it.
  const int64_t whole_steps = p.b_stride % kAmxSide == 0 ? p.depth / kAmxSide : 0;
  alignas(64) float padded[kAmxSide][kWidestPanel];
  int64_t padded_step = -1;
  const auto pad = [&](int64_t step) {
    __builtin_memset(padded, 0, sizeof padded);
    for (int64_t k = 0; k < lesser(kAmxSide, p.depth - step * kAmxSide); ++k)
      __builtin_memcpy(padded[k], p.b + (step * kAmxSide + k) * p.b_stride,
                       p.columns * sizeof(float));
    padded_step = step;
  };
  Lookahead lookahead(p.next_b, p.depth * p.b_stride * sizeof(float),
                      steps * parts(p.rows, kAmxBlock) * parts(p.columns, kAmxBlock));

  Amx amx;
  AmxSums<float> sums;
  for (int64_t top = 0; top < p.rows; top += kAmxBlock) {
    for (int64_t left = 0; left < p.columns; left += kAmxBlock) {
      const int64_t rows = lesser(kAmxBlock, p.rows - top),
                    columns = lesser(kAmxBlock, p.columns - left);
      const auto a = [&](int64_t step) {
        return AmxOperand{p.a + top * p.a_stride + step * kAmxSide, 4 * p.a_stride};
      };
      const auto b = [&](int64_t step) {
        lookahead.step();
        if (step < whole_steps)
          return AmxOperand{p.b + step * kAmxSide * p.b_stride + left, 4 * p.b_stride};
        if (step != padded_step) pad(step);
        return AmxOperand{&padded[0][left], sizeof padded[0]};
      };
      multiply_block<AmxWords::bf16>(amx, sums, rows, columns, steps, a, b);
      for (int64_t r = 0; r < rows; ++r) {
        for_each_vector(columns, [&](int64_t j, int64_t lanes) {
          finish_and_store(p.c, (top + r) * p.c_stride + left + j, left + j, lanes,
                           load(&sums.values[r][j]), p.finish);
        });
      }
    }
  }
}

[[gnu::flatten]] void multiply_bytes(const Int8Panel& shared) {
  constexpr int64_t kRowBytes = 2 * kAmxRowBytes;  // Of the panel.
  const Int8Panel p = shared;
  const int64_t steps = p.groups / kAmxSide;
  Lookahead lookahead(p.next_b, p.groups * kRowBytes, steps * parts(p.rows, kAmxBlock));

  Amx amx;
  AmxSums<uint32_t> sums;
  for (int64_t top = 0; top < p.rows; top += kAmxBlock) {
    const int64_t rows = lesser(kAmxBlock, p.rows - top);
    const auto a = [&](int64_t step) {
      return AmxOperand{p.a + top * p.a_stride + step * kAmxRowBytes, p.a_stride};
    };
    const auto b = [&](int64_t step) {
      lookahead.step();
      return AmxOperand{p.b + step * kAmxSide * kRowBytes, kRowBytes};
    };
    multiply_block<AmxWords::bytes>(amx, sums, rows, p.columns, steps, a, b);
    for_each_vector(p.columns, [&](int64_t j, int64_t lanes) {
      const Words start = starting_sums(p, j);
      finish_columns(p, top, rows, j, lanes,
                     [&](int64_t r) { return start + load_words(&sums.values[r][j]); });
    });
  }
}

}  // namespace

extern constinit const AmxKernels ALNICO_SIMD_TABLE = {
    .name = ALNICO_SIMD_NAME,
    .bf16 = multiply_bf16,
    .int8 = {.name = ALNICO_SIMD_NAME,
             .panel = kAmxBlock,
             .tile_rows = kAmxBlock,
             .group = 4,
             .depth_step = kAmxRowBytes,
             .signed_rows = false,
             .gather = gather_bytes<uint8_t>,
             .gemm = multiply_bytes},
};

}  // namespace alnico::cpu
