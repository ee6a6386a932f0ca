// The build defines ALNICO_SIMD_TABLE, ALNICO_SIMD_NAME and ALNICO_QUANTIZED_TABLE for each
// instruction set.
#include "backends/cpu/simd/int8.h"

#include "backends/cpu/simd/gemm.h"
#include "backends/cpu/simd/int8_rows.h"

namespace alnico::cpu {
namespace {

// `dot` adds to each lane the products of its elements in `a` and in `b`.
#if defined(__ARM_FEATURE_DOTPROD) || defined(__AVX512VNNI__) || defined(__AVXVNNI__)

using RowElement = uint8_t;

ALNICO_INLINE Words load_group(const int8_t* b) { return load_words(b); }

ALNICO_INLINE Words dot(Words sums, Words a, Words b) {
#if defined(__AVX512VNNI__)
  return ALNICO_X86(dpbusd_epi32, Register(sums), Register(a), Register(b));
#elif defined(__AVXVNNI__)
  return ALNICO_X86(dpbusd_avx_epi32, Register(sums), Register(a), Register(b));
#else
  return Words(vdotq_s32(int32x4_t(sums), int8x16_t(a), int8x16_t(b)));
#endif
}

#else

// Other products of bytes would saturate, so these work in 16 bits. The rows are widened as they
// are gathered, and the weights once for all the rows of a tile.
using RowElement = int16_t;

ALNICO_INLINE Words load_group(const int8_t* b) {
#if defined(__AVX512BW__)
  return ALNICO_X86(maskz_cvtepi8_epi16, ~0u,
                    _mm256_loadu_si256(reinterpret_cast<const __m256i*>(b)));
#elif defined(ALNICO_X86)
  return ALNICO_X86(cvtepi8_epi16, _mm_loadu_si128(reinterpret_cast<const __m128i*>(b)));
#else
  using Narrow = int8_t __attribute__((vector_size(2 * kLanes)));
  using Wide = int16_t __attribute__((vector_size(4 * kLanes)));
  Narrow pairs;
  __builtin_memcpy(&pairs, b, sizeof pairs);
  return Words(__builtin_convertvector(pairs, Wide));
#endif
}

ALNICO_INLINE Words dot(Words sums, Words a, Words b) {
#if defined(ALNICO_X86)
  return in_place(sums + ALNICO_X86(madd_epi16, Register(a), Register(b)));
#elif defined(__x86_64__)
  return sums + Words(_mm_madd_epi16(__m128i(a), __m128i(b)));
#else
  const auto low = [](Words x) { return Bits(x << 16) >> 16; };
  return sums + Words(low(a) * low(b) + (Bits(a) >> 16) * (Bits(b) >> 16));
#endif
}

#endif

#if defined(__ARM_FEATURE_DOTPROD)
constexpr bool kSignedRows = true;
#else
constexpr bool kSignedRows = false;
#endif

constexpr int kGroup = 4 / sizeof(RowElement), kGroupBytes = kPanelVectors * kLanes * kGroup;

// `ahead` is a part of the next panel, which moves on by `ahead_step` bytes for each group.
template <int Rows, int Vectors>
[[gnu::flatten, gnu::noinline]] void multiply_tile(const Int8Panel& shared, int64_t top,
                                                   const int8_t* ahead, int64_t ahead_step) {
  Words sums[Rows][Vectors];
  for_each_sum<Rows, Vectors>(
      [&](int r, int v) { sums[r][v] = starting_sums(shared, v * kLanes); });
  const int64_t stride = shared.a_stride;
  const uint8_t* a = shared.a + top * stride;
  const int8_t* b = shared.b;
  const auto step = [&] {
    Words weights[Vectors];
    ALNICO_UNROLL
    for (int v = 0; v < Vectors; ++v) weights[v] = load_group(b + v * kLanes * kGroup);
    for_each_sum<Rows, Vectors>([&](int r, int v) {
      uint32_t word;
      __builtin_memcpy(&word, a + r * stride, sizeof word);
      sums[r][v] = dot(sums[r][v], Words{} + word, weights[v]);
    });
    a += sizeof(uint32_t);
    b += kGroupBytes;
  };
  for (int64_t left = shared.groups; left > 0; left -= 2, ahead += 2 * ahead_step) {
    __builtin_prefetch(ahead, 0, 2);
    step();
    step();
  }

  const Int8Panel p = shared;  // A copy, which the stores cannot alias.
  if (p.columns == Vectors * kLanes) {
    ALNICO_UNROLL
    for (int v = 0; v < Vectors; ++v)
      finish_columns(p, top, Rows, v * kLanes, kLanes, [&](int64_t r) { return sums[r][v]; });
    return;
  }
  Words stored[Rows][Vectors];  // So that the sums themselves never need an address.
  for_each_sum<Rows, Vectors>([&](int r, int v) { stored[r][v] = sums[r][v]; });
  for (int j = 0; j < p.columns; j += kLanes)
    finish_columns(p, top, Rows, j, p.columns - j,
                   [&](int64_t r) { return stored[r][j / kLanes]; });
}

template <int Vectors = kPanelVectors>
void multiply_panel(const Int8Panel& p) {
  if constexpr (Vectors > 1) {
    if (p.columns <= (Vectors - 1) * kLanes) return multiply_panel<Vectors - 1>(p);
  }
  // Between them, the tiles fetch the next panel.
  const int64_t step = kGroupBytes / (p.rows / kTileRows + 1);
  const int8_t* ahead = p.next_b;
  int64_t top = 0;
  for (; top + kTileRows <= p.rows; top += kTileRows, ahead += step * p.groups)
    multiply_tile<kTileRows, Vectors>(p, top, ahead, step);
  for (; top + 2 <= p.rows; top += 2) multiply_tile<2, Vectors>(p, top, ahead, step);
  if (top < p.rows) multiply_tile<1, Vectors>(p, top, ahead, step);
}

template <bool kIsSigned>
ALNICO_INLINE Vec load_bytes(const uint8_t* p, int64_t lanes) {
  uint8_t part[kLanes] = {};
  if (lanes < kLanes) p = static_cast<const uint8_t*>(__builtin_memcpy(part, p, lanes));
  return to_float(kIsSigned ? sign_extended(p) : zero_extended(p));
}

// Floats hold these sums exactly, and need fewer instructions than integers do.
template <bool kIsSigned, int Pixels>
ALNICO_INLINE void depthwise_pixels(const Int8Window& w, int64_t first) {
  const ByteRows& x = w.cells;
  for_each_vector(x.length, [&](int64_t channel, int64_t lanes) __attribute__((always_inline)) {
    Vec sums[Pixels];
    ALNICO_UNROLL
    for (int p = 0; p < Pixels; ++p) sums[p] = load(w.starts + channel, lanes);
    for (int64_t tap = 0; tap < x.segments; ++tap) {
      const Vec weight = load(w.weights + tap * x.length + channel, lanes);
      ALNICO_UNROLL
      for (int p = 0; p < Pixels; ++p)
        sums[p] = fma(load_bytes<kIsSigned>(x.starts[tap * x.rows + first + p] + channel, lanes),
                      weight, sums[p]);
    }
    store_columns(w.results.at(first, 0), Pixels, channel, lanes,
                  [&](int64_t p) { return sums[p]; });
  });
}

template <bool kIsSigned>
[[gnu::flatten, gnu::noinline]] void depthwise_run(const Int8Window& shared) {
  const Int8Window w = shared;
  int64_t pixel = 0;
  for (; pixel + kTileRows <= w.cells.rows; pixel += kTileRows)
    depthwise_pixels<kIsSigned, kTileRows>(w, pixel);
  for (; pixel < w.cells.rows; ++pixel) depthwise_pixels<kIsSigned, 1>(w, pixel);
}

void depthwise(const Int8Window& w) {
  w.is_signed ? depthwise_run<true>(w) : depthwise_run<false>(w);
}

template <bool kIsSigned>
[[gnu::flatten]] void add_run(uint8_t* out, const Int8Sum sum, int64_t count) {
  for_each_vector(count, [&](int64_t i, int64_t lanes) {
    const Vec first = fma(load_bytes<kIsSigned>(sum.a + i, lanes), sum.a_scale, splat(sum.bias));
    store_steps(out + i, fma(load_bytes<kIsSigned>(sum.b + i, lanes), sum.b_scale, first), lanes,
                sum.requantization);
  });
}

void add_bytes(uint8_t* out, const Int8Sum& sum, int64_t count) {
  sum.is_signed ? add_run<true>(out, sum, count) : add_run<false>(out, sum, count);
}

}  // namespace

extern const QuantizedKernels ALNICO_QUANTIZED_TABLE;

extern constinit const Int8Kernels ALNICO_SIMD_TABLE = {
    .name = ALNICO_SIMD_NAME,
    .panel = kPanelVectors * kLanes,
    .tile_rows = kTileRows,
    .group = kGroup,
    .depth_step = 2 * kGroup,
    .signed_rows = kSignedRows,
    .gather = gather_bytes<RowElement>,
    .gemm = multiply_panel<>,
    .depthwise = depthwise,
    .add = add_bytes,
    .quantized = &ALNICO_QUANTIZED_TABLE,
};

}  // namespace alnico::cpu
