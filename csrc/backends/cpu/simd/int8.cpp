// The build defines ALNICO_SIMD_TABLE, ALNICO_SIMD_NAME and ALNICO_QUANTIZED_TABLE for each
// instruction set.
#include "backends/cpu/simd/int8.h"

#include "backends/cpu/simd/depthwise.h"
#include "backends/cpu/simd/gemm.h"
#include "backends/cpu/simd/int8_rows.h"

namespace alnico::cpu {

extern const QuantizedKernels ALNICO_QUANTIZED_TABLE;

namespace {

// Each way to multiply says how it holds a row's elements, and how it loads a group of weights. Its
// `dot` adds to each lane the products of that lane's elements in `a` and in `b`.

#if defined(__ARM_FEATURE_DOTPROD) || defined(ALNICO_X86)
struct InBytes {
  using Element = uint8_t;

  ALNICO_INLINE static Words load_group(const int8_t* b) { return load_words(b); }

  ALNICO_INLINE static Words dot(Words sums, Words a, Words b) {
#if defined(__AVX512VNNI__)
    return ALNICO_X86(dpbusd_epi32, Register(sums), Register(a), Register(b));
#elif defined(__AVXVNNI__)
    return ALNICO_X86(dpbusd_avx_epi32, Register(sums), Register(a), Register(b));
#elif defined(ALNICO_X86)
    // This adds pairs of products in 16 bits, and so is exact only for narrow weights.
    Words pairs = ALNICO_X86(maddubs_epi16, Register(a), Register(b));
    static constexpr Words kOnes = Words{} + 0x00010001;
    asm("vpmaddwd %1, %0, %0" : "+v"(pairs) : "m"(kOnes));  // No register is left for them.
    return in_place(sums + pairs);
#else
    return Words(vdotq_s32(int32x4_t(sums), int8x16_t(a), int8x16_t(b)));
#endif
  }
};
#endif

// The rows are widened as they are gathered, and the weights once for all the rows of a tile.
struct InShorts {
  using Element = int16_t;

  ALNICO_INLINE static Words load_group(const int8_t* b) {
#if defined(__AVX512BW__)
    return ALNICO_X86(maskz_cvtepi8_epi16, ~0u,
                      _mm256_loadu_si256(reinterpret_cast<const __m256i*>(b)));
#elif defined(ALNICO_X86)
    return ALNICO_X86(cvtepi8_epi16, _mm_loadu_si128(reinterpret_cast<const __m128i*>(b)));
#else
    Piece<int8_t, 2 * kLanes>::Type pairs;
    __builtin_memcpy(&pairs, b, sizeof pairs);
    return Words(__builtin_convertvector(pairs, Piece<int16_t, 2 * kLanes>::Type));
#endif
  }

  ALNICO_INLINE static Words dot(Words sums, Words a, Words b) {
#if defined(ALNICO_X86)
    return in_place(sums + ALNICO_X86(madd_epi16, Register(a), Register(b)));
#elif defined(__x86_64__)
    return sums + Words(_mm_madd_epi16(__m128i(a), __m128i(b)));
#else
    const auto low = [](Words x) { return Bits(x << 16) >> 16; };
    return sums + Words(low(a) * low(b) + (Bits(a) >> 16) * (Bits(b) >> 16));
#endif
  }
};

#if defined(__ARM_FEATURE_DOTPROD)
constexpr bool kSignedRows = true;
#else
constexpr bool kSignedRows = false;
#endif

template <class Way>
constexpr int kGroup = 4 / sizeof(typename Way::Element);
template <class Way>
constexpr int kGroupBytes = kPanelVectors * kLanes * kGroup<Way>;

// `ahead` is a part of the next panel, which moves on by `ahead_step` bytes for each group.
template <class Way, int Rows, int Vectors>
[[gnu::flatten, gnu::noinline]] void multiply_tile(const Int8Panel& shared, int64_t top,
                                                   const int8_t* ahead, int64_t ahead_step) {
  // Another core may hold the lines that the results go to.
  ALNICO_UNROLL
  for (int r = 0; r < Rows; ++r) __builtin_prefetch(shared.results.at(top + r, 0).data, 1);
  Words sums[Rows][Vectors];
  for_each_sum<Rows, Vectors>(
      [&](int r, int v) { sums[r][v] = starting_sums(shared, v * kLanes); });
  const int64_t stride = shared.a_stride;
  const uint8_t* a = shared.a + top * stride;
  const int8_t* b = shared.b;
  const auto step = [&] {
    Words weights[Vectors];
    ALNICO_UNROLL
    for (int v = 0; v < Vectors; ++v) weights[v] = Way::load_group(b + v * kLanes * kGroup<Way>);
    for_each_sum<Rows, Vectors>([&](int r, int v) {
      uint32_t word;
      __builtin_memcpy(&word, a + r * stride, sizeof word);
      sums[r][v] = Way::dot(sums[r][v], Words{} + word, weights[v]);
    });
    a += sizeof(uint32_t);
    b += kGroupBytes<Way>;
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

template <class Way, int Vectors = kPanelVectors>
void multiply_panel(const Int8Panel& p) {
  if constexpr (Vectors > 1) {
    if (p.columns <= (Vectors - 1) * kLanes) return multiply_panel<Way, Vectors - 1>(p);
  }
  // Between them, the tiles fetch the next panel.
  const int64_t step = kGroupBytes<Way> / (p.rows / kTileRows + 1);
  const int8_t* ahead = p.next_b;
  int64_t top = 0;
  for (; top + kTileRows <= p.rows; top += kTileRows, ahead += step * p.groups)
    multiply_tile<Way, kTileRows, Vectors>(p, top, ahead, step);
  for (; top + 2 <= p.rows; top += 2) multiply_tile<Way, 2, Vectors>(p, top, ahead, step);
  if (top < p.rows) multiply_tile<Way, 1, Vectors>(p, top, ahead, step);
}

// Reads bytes as floats less their zero point. Placed in the low bits of 2^23, a byte adds itself.
class ByteReader {
 public:
  ALNICO_INLINE explicit ByteReader(ByteFormat format)
      : pattern_(Words(splat(0x1p23f)) + (format.is_signed ? 128 : 0)),
        zero_(Vec(pattern_) + static_cast<float>(format.zero)) {}

  ALNICO_INLINE Vec operator()(const uint8_t* p, int64_t lanes) const {
    uint8_t part[kLanes] = {};
    if (lanes < kLanes) p = static_cast<const uint8_t*>(__builtin_memcpy(part, p, lanes));
    return Vec(zero_extended(p) ^ pattern_) - zero_;
  }

 private:
  Words pattern_;
  Vec zero_;
};

// Floats hold these sums exactly, and need fewer instructions than integers do.
[[gnu::flatten]] void depthwise(const ByteRows& x, const float* weights, ByteFormat format,
                                const Int8Results& results) {
  const ByteReader read(format);
  for (int64_t pixel = 0; pixel < x.rows; ++pixel) {
    for_each_vector(x.length, [&](int64_t channel, int64_t lanes) {
      Vec sum = {};
      for (int64_t tap = 0; tap < x.segments; ++tap)
        sum = fma(read(x.starts[tap * x.rows + pixel] + channel, lanes),
                  load(weights + tap * x.length + channel, lanes), sum);
      store_columns(results.at(pixel, 0), 1, channel, lanes, [&](int64_t) { return sum; });
    });
  }
}

template <int Taps, int Stride>
[[gnu::flatten]] void byte_row(const DepthwiseRow<uint8_t>& shared, ByteFormat format,
                               const Int8Results& shared_results) {
  const DepthwiseRow<uint8_t> row = shared;  // Copies, which the stores cannot alias.
  const Int8Results results = shared_results;
  const auto write = [&](int64_t first, int64_t count, int64_t channel, int64_t lanes, Vec* sums) {
    Vec stored[kSlidingPixels];
    ALNICO_UNROLL
    for (int p = 0; p < kSlidingPixels; ++p) stored[p] = sums[p];
    store_columns(results.at(first, 0), count, channel, lanes,
                  [&](int64_t p) { return stored[p]; });
  };
  slide<Taps, Stride>(row, ByteReader(format), write);
}

[[gnu::flatten]] void add_bytes(uint8_t* out, const Int8Sum& shared, int64_t count) {
  const Int8Sum sum = shared;
  const ByteReader read_a(sum.a_format), read_b(sum.b_format);
  for_each_vector(count, [&](int64_t i, int64_t lanes) {
    const Vec steps =
        fma(read_a(sum.a + i, lanes), sum.a_scale, read_b(sum.b + i, lanes) * sum.b_scale);
    store_steps(out + i, steps, lanes, sum.requantization);
  });
}

template <class Way>
constexpr Int8Kernels table_of(const Int8Kernels* narrow = nullptr) {
  return {.name = ALNICO_SIMD_NAME,
          .panel = kPanelVectors * kLanes,
          .tile_rows = kTileRows,
          .group = kGroup<Way>,
          .depth_step = 8,  // A tile takes two groups at a time.
          .signed_rows = kSignedRows,
          .gather = gather_bytes<typename Way::Element>,
          .gemm = multiply_panel<Way>,
          .narrow = narrow,
          .depthwise = depthwise,
          .depthwise_row = {{{byte_row<3, 1>, byte_row<3, 2>}, {byte_row<5, 1>, byte_row<5, 2>}}},
          .add = add_bytes,
          .quantized = &ALNICO_QUANTIZED_TABLE};
}

}  // namespace

#if defined(__ARM_FEATURE_DOTPROD) || defined(__AVX512VNNI__) || defined(__AVXVNNI__)
extern constinit const Int8Kernels ALNICO_SIMD_TABLE = table_of<InBytes>();
#elif defined(ALNICO_X86)
constexpr Int8Kernels kNarrow = table_of<InBytes>();
extern constinit const Int8Kernels ALNICO_SIMD_TABLE = table_of<InShorts>(&kNarrow);
#else
extern constinit const Int8Kernels ALNICO_SIMD_TABLE = table_of<InShorts>();
#endif

}  // namespace alnico::cpu
