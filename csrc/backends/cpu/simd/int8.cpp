// The build defines ALNICO_SIMD_TABLE, ALNICO_SIMD_NAME and ALNICO_QUANTIZED_TABLE for each
// instruction set.
#include "backends/cpu/simd/int8.h"

#include "backends/cpu/simd/vector.h"

namespace alnico::cpu {
namespace {

// Unsigned, so that sums may wrap.
using Sums = uint32_t __attribute__((vector_size(4 * kLanes)));

// `dot` adds to each lane the products of its four bytes in `a` and in `b`.
#if defined(__AVX512BW__)
#define ALNICO_X86(name, ...) Sums(_mm512_##name(__VA_ARGS__))
using Register = __m512i;
#elif defined(__AVX2__)
#define ALNICO_X86(name, ...) Sums(_mm256_##name(__VA_ARGS__))
using Register = __m256i;
#endif

#if defined(__ARM_FEATURE_DOTPROD)
constexpr bool kSignedRows = true;
template <bool>
ALNICO_INLINE Sums dot(Sums sums, Sums a, Sums b) {
  return Sums(vdotq_s32(int32x4_t(sums), int8x16_t(a), int8x16_t(b)));
}
#else
constexpr bool kSignedRows = false;
template <bool narrow>
ALNICO_INLINE Sums dot(Sums sums, Sums a, Sums b) {
#if defined(__AVX512VNNI__)
  return ALNICO_X86(dpbusd_epi32, Register(sums), Register(a), Register(b));
#elif defined(__AVXVNNI__)
  return ALNICO_X86(dpbusd_avx_epi32, Register(sums), Register(a), Register(b));
#else
  using Halves = int16_t __attribute__((vector_size(4 * kLanes)));
  using UnsignedHalves = uint16_t __attribute__((vector_size(4 * kLanes)));
  const auto a_even = Halves(UnsignedHalves(a) & 255), a_odd = Halves(UnsignedHalves(a) >> 8);
  const Halves b_even = Halves(UnsignedHalves(b) << 8) >> 8, b_odd = Halves(b) >> 8;
#if defined(ALNICO_X86)
  // This instruction adds pairs of products in 16 bits, and would saturate on larger weights.
  if constexpr (narrow) {
    const Sums pairs = ALNICO_X86(maddubs_epi16, Register(a), Register(b));
    return sums + ALNICO_X86(madd_epi16, Register(pairs), Register(Halves{} + 1));
  }
  return sums + ALNICO_X86(madd_epi16, Register(a_even), Register(b_even)) +
         ALNICO_X86(madd_epi16, Register(a_odd), Register(b_odd));
#else
  const auto widened = [](Halves x) { return Sums((Bits(Sums(x) << 16) >> 16) + (Bits(x) >> 16)); };
  return sums + widened(a_even * b_even) + widened(a_odd * b_odd);
#endif
#endif
}
#endif

ALNICO_INLINE Sums load_sums(const void* p) {
  Sums x;
  __builtin_memcpy(&x, p, sizeof x);
  return x;
}

template <bool narrow, int Rows = kInt8TileRows>
void gemm(const Int8Tile& tile) {
  if constexpr (Rows > 1) {
    if (tile.rows < Rows) return gemm<narrow, Rows - 1>(tile);
  }
  constexpr int kGroupBytes = kPanelVectors * kLanes * kInt8Group;
  Sums sums[Rows][kPanelVectors] = {};
  for (int64_t group = 0; group < tile.groups; ++group) {
    const int8_t* b = tile.b + group * kGroupBytes;
    __builtin_prefetch(tile.prefetch + group * kGroupBytes, 0, 2);
    ALNICO_UNROLL
    for (int row = 0; row < Rows; ++row) {
      uint32_t a;
      __builtin_memcpy(&a, tile.a + (row * tile.groups + group) * kInt8Group, sizeof a);
      ALNICO_UNROLL
      for (int v = 0; v < kPanelVectors; ++v)
        sums[row][v] = dot<narrow>(sums[row][v], Sums{} + a, load_sums(b + v * sizeof(Sums)));
    }
  }
  ALNICO_UNROLL
  for (int v = 0; v < kPanelVectors; ++v) {
    const int first = v * kLanes;
    if (first >= tile.columns) break;
    const Sums shift = load_sums(tile.column_sums + first) * static_cast<uint32_t>(tile.a_zero);
    ALNICO_UNROLL
    for (int row = 0; row < Rows; ++row) {
      const Sums c = sums[row][v] - shift -
                     load_sums(tile.b_zeros + first) * static_cast<uint32_t>(tile.row_sums[row]);
      int32_t* out = tile.c + row * tile.c_stride + first;
      if (tile.columns - first >= kLanes) {
        __builtin_memcpy(out, &c, sizeof c);
      } else {
        __builtin_memcpy(out, &c, (tile.columns - first) * sizeof *out);
      }
    }
  }
}

// It saturates, and NaN becomes 0.
template <int low>
void to_bytes(void* out, const void* const* in, int64_t count) {
  const float* floats = static_cast<const float*>(in[0]);
  for_each_vector(count, [&](int64_t i, int64_t lanes) {
    const Vec x = load(floats + i, lanes);
    const Bytes bytes = __builtin_convertvector(
        __builtin_convertvector(clamp(x == x ? x : Vec{}, low, low + 255), Bits), Bytes);
    __builtin_memcpy(static_cast<uint8_t*>(out) + i, &bytes, lanes);
  });
}

void from_int32(void* out, const void* const* in, int64_t count) {
  const int32_t* integers = static_cast<const int32_t*>(in[0]);
  for_each_vector(count, [&](int64_t i, int64_t lanes) {
    Bits x = {};
    __builtin_memcpy(&x, integers + i, lanes * sizeof *integers);
    store(static_cast<float*>(out) + i, __builtin_convertvector(x, Vec), lanes);
  });
}

}  // namespace

extern const QuantizedKernels ALNICO_QUANTIZED_TABLE;

extern constinit const Int8Kernels ALNICO_SIMD_TABLE = {ALNICO_SIMD_NAME,
                                                        kPanelVectors * kLanes,
                                                        kSignedRows,
                                                        gemm<false>,
                                                        gemm<true>,
                                                        to_bytes<-128>,
                                                        to_bytes<0>,
                                                        from_int32,
                                                        &ALNICO_QUANTIZED_TABLE};

}  // namespace alnico::cpu
