// Intel's tile instructions, or with ALNICO_EMULATED_AMX the same in plain C++.
//
// They are written out because GCC's intrinsics do not tell the compiler which memory they touch.
#pragma once

#include "backends/cpu/simd/amx.h"
#include "backends/cpu/simd/vector.h"

namespace alnico::cpu {
namespace {

constexpr int kAmxRowBytes = 4 * kAmxSide;

// What the 32-bit words of the operands hold: two bfloat16, or four uint8 and four int8.
enum class AmxWords { bf16, bytes };

#if !defined(ALNICO_EMULATED_AMX)

// While one exists, this thread has eight tiles of kAmxSide rows of as many words.
class Amx {
 public:
  Amx() {
    struct alignas(64) Config {
      uint8_t palette, start_row, reserved[14];
      uint16_t row_bytes[16];
      uint8_t rows[16];
    };
    static constexpr Config kConfig = [] {
      Config config = {1, 0, {}, {}, {}};
      for (int tile = 0; tile < 8; ++tile) {
        config.row_bytes[tile] = kAmxRowBytes;
        config.rows[tile] = kAmxSide;
      }
      return config;
    }();
    asm volatile("ldtilecfg %0" : : "m"(kConfig));
  }
  ~Amx() { asm volatile("tilerelease"); }

  template <int Tile>
  ALNICO_INLINE void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(Tile));
  }

  // What `streams` is soon evicted from L1, so that the other operand can stay there.
  template <int Tile, bool streams>
  ALNICO_INLINE void load(const void* first, int64_t row_bytes) {
    if constexpr (streams) {
      asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2"
                   :
                   : "r"(first), "r"(row_bytes), "i"(Tile)
                   : "memory");
    } else {
      asm volatile("tileloadd (%0,%1,1), %%tmm%c2"
                   :
                   : "r"(first), "r"(row_bytes), "i"(Tile)
                   : "memory");
    }
  }

  template <int Tile>
  ALNICO_INLINE void store(void* first, int64_t row_bytes) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)"
                 :
                 : "r"(first), "r"(row_bytes), "i"(Tile)
                 : "memory");
  }

  // c += a @ b, with the products of two words summed.
  template <AmxWords words, int C, int A, int B>
  ALNICO_INLINE void multiply() {
    if constexpr (words == AmxWords::bf16) {
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(C), "i"(A), "i"(B));
    } else {
      asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(C), "i"(A), "i"(B));
    }
  }
};

#else

// It reads and writes all the memory that the instructions do. They also take subnormal numbers for
// 0.
class Amx {
 public:
  template <int Tile>
  void zero() {
    __builtin_memset(tiles_[Tile], 0, sizeof tiles_[Tile]);
  }

  template <int Tile, bool>
  void load(const void* first, int64_t row_bytes) {
    for (int r = 0; r < kAmxSide; ++r)
      __builtin_memcpy(tiles_[Tile][r], static_cast<const char*>(first) + r * row_bytes,
                       kAmxRowBytes);
  }

  template <int Tile>
  void store(void* first, int64_t row_bytes) {
    for (int r = 0; r < kAmxSide; ++r)
      __builtin_memcpy(static_cast<char*>(first) + r * row_bytes, tiles_[Tile][r], kAmxRowBytes);
  }

  template <AmxWords words, int C, int A, int B>
  void multiply() {
    for (int m = 0; m < kAmxSide; ++m) {
      for (int k = 0; k < kAmxSide; ++k) {
        for (int n = 0; n < kAmxSide; ++n)
          tiles_[C][m][n] = add_products<words>(tiles_[C][m][n], tiles_[A][m][k], tiles_[B][k][n]);
      }
    }
  }

 private:
  template <AmxWords words>
  ALNICO_INLINE static uint32_t add_products(uint32_t sum, uint32_t a, uint32_t b) {
    if constexpr (words == AmxWords::bytes) {
      ALNICO_UNROLL
      for (int shift = 0; shift < 32; shift += 8)
        sum += static_cast<uint8_t>(a >> shift) * static_cast<int8_t>(b >> shift);
      return sum;
    } else {
      const auto real = [](uint32_t word) { return __builtin_bit_cast(float, word); };
      const float even = real(a << 16) * real(b << 16),
                  odd = real(a >> 16 << 16) * real(b >> 16 << 16);
      return __builtin_bit_cast(uint32_t, real(sum) + (even + odd));
    }
  }

  uint32_t tiles_[8][kAmxSide][kAmxSide];
};

#endif

// One step along the inner axis of an operand: two tiles, of which the second may not be needed.
struct AmxOperand {
  const void* first;
  int64_t row_bytes;
};

// The results of up to two by two tiles.
template <class Sum>
struct alignas(64) AmxSums {
  Sum values[kAmxBlock][kAmxBlock];
};

// `a(step)` gives tiles that lie one above the other, and `b(step)` two side by side. Tiles 0 to 3
// hold the sums, so each operand that is loaded serves two products.
template <AmxWords words, class Sum>
ALNICO_INLINE void multiply_block(Amx& amx, AmxSums<Sum>& sums, int64_t rows, int64_t columns,
                                  int64_t steps, auto a, auto b) {
  constexpr bool kStreamsA = words == AmxWords::bytes;
  const bool is_tall = rows > kAmxSide, is_wide = columns > kAmxSide;
  amx.zero<0>(), amx.zero<1>(), amx.zero<2>(), amx.zero<3>();
  for (int64_t step = 0; step < steps; ++step) {
    const AmxOperand left = a(step), right = b(step);
    amx.load<4, kStreamsA>(left.first, left.row_bytes);
    amx.load<6, !kStreamsA>(right.first, right.row_bytes);
    amx.multiply<words, 0, 4, 6>();
    if (is_wide) {
      amx.load<7, !kStreamsA>(static_cast<const char*>(right.first) + kAmxRowBytes,
                              right.row_bytes);
      amx.multiply<words, 1, 4, 7>();
    }
    if (!is_tall) continue;
    amx.load<5, kStreamsA>(static_cast<const char*>(left.first) + kAmxSide * left.row_bytes,
                           left.row_bytes);
    amx.multiply<words, 2, 5, 6>();
    if (is_wide) amx.multiply<words, 3, 5, 7>();
  }
  constexpr int64_t kRowBytes = sizeof sums.values[0];
  amx.store<0>(&sums.values[0][0], kRowBytes);
  if (is_wide) amx.store<1>(&sums.values[0][kAmxSide], kRowBytes);
  if (is_tall) amx.store<2>(&sums.values[kAmxSide][0], kRowBytes);
  if (is_tall && is_wide) amx.store<3>(&sums.values[kAmxSide][kAmxSide], kRowBytes);
}

}  // namespace
}  // namespace alnico::cpu
