// The build defines ALNICO_SIMD_TABLE for each instruction set.
#include "backends/cpu/simd/quantized.h"

#include "backends/cpu/simd/codes.h"
#include "backends/cpu/simd/few_rows.h"

namespace alnico::cpu {
namespace {

// A tile of `gemm` has integer and float sums: 24 of 32 registers, or 12 of 16.
constexpr int kGemmRows = kPanelVectors == 4 ? 6 : 3, kGemmVectors = 2;
constexpr int kGemvRows = kPanelVectors == 4 ? 2 : 1;
constexpr float kLargestActivation = 127;

using Sixteen = uint8_t __attribute__((vector_size(16)));

ALNICO_INLINE Vec signed_bytes(const uint8_t* p, bool is_signed) {
  const uint32_t sign = is_signed ? 0x80 : 0;
  return to_float((zero_extended(p) ^ sign) - sign);
}

template <int... I>
ALNICO_INLINE void shuffle_bytes(uint8_t* p) {
  Sixteen x;
  __builtin_memcpy(&x, p, sizeof x);
  x = __builtin_shufflevector(x, x, I..., (I + 8)...);
  __builtin_memcpy(p, &x, sizeof x);
}

[[gnu::flatten]] void scale_runs(float* out, const uint8_t* integers, bool is_signed,
                                 const float* factors, int64_t runs, int64_t run) {
  // A vector may reach into the next run, which is then written again.
  const int64_t count = runs * run;
  for (int64_t r = 0; r < runs; ++r) {
    for (int64_t i = r * run; i < (r + 1) * run; i += kLanes) {
      if (i + kLanes <= count) {
        store(out + i, signed_bytes(integers + i, is_signed) * factors[r]);
      } else {
        const Words rest = load_words(integers + i, count - i);
        store(out + i,
              signed_bytes(reinterpret_cast<const uint8_t*>(&rest), is_signed) * factors[r],
              count - i);
      }
    }
  }
}

// Writes whole steps, in which each lane's two words follow each other.
template <int CodeBits>
[[gnu::flatten, gnu::noinline]] void unpack_row(const uint8_t* row, int64_t length, int64_t first,
                                                int64_t end, uint8_t* out) {
  for_each_step(first, end, [&](int64_t at, int64_t count) {
    prefetch_beyond(row + at / 8 * CodeBits, kStep / 8 * CodeBits);
    const Codes codes = load_codes<CodeBits>(row, length, at, count);
    auto* const words = reinterpret_cast<float*>(out + at - first);
    store(words, interleave<0>(Vec(codes.first), Vec(codes.second), kLaneList));
    store(words + kLanes, interleave<kLanes / 2>(Vec(codes.first), Vec(codes.second), kLaneList));
  });
}

void unpack(const CodeRows& m, uint8_t* out, int64_t stride) {
  with_bits(m.bits, [&]<int CodeBits>() {
    for (int64_t j = 0; j < m.rows; ++j)
      unpack_row<CodeBits>(m.codes + j * m.row_bytes, m.length, 0, m.length, out + j * stride);
  });
}

[[gnu::flatten]] void dequantize(const CodeRows& shared, int64_t first, int64_t count, float* out,
                                 int64_t stride) {
  constexpr int64_t kChunk = 8 * kCodeStep;
  const CodeRows m = shared;
  const int bias = code_bias(m.bits), unit_shift = __builtin_ctz(m.unit);
  const float zero = m.zero_point - bias;
  alignas(64) uint8_t bytes[kChunk];
  for (int64_t j = 0; j < m.rows; ++j) {
    const float *scales = m.scales + j * m.units(),
                *offsets = m.offsets ? m.offsets + j * m.units() : nullptr;
    for (int64_t start = first; start < first + count; start += kChunk) {
      const int64_t size = first + count - start < kChunk ? first + count - start : kChunk;
      with_bits(m.bits, [&]<int CodeBits>() {
        unpack_row<CodeBits>(m.codes + j * m.row_bytes, m.length, start, start + size, bytes);
      });
      for (int64_t i = 0; m.bits < 8 && i < size; i += 16)
        shuffle_bytes<0, 4, 1, 5, 2, 6, 3, 7>(bytes + i);
      for (int64_t i = 0; i < size; i += kLanes) {
        const int64_t unit = (start + i) >> unit_shift;
        const Vec y = (signed_bytes(bytes + i, bias != 0) - zero) * scales[unit];
        store(out + j * stride + start - first + i, offsets ? y + offsets[unit] : y);
      }
    }
  }
}

template <int Unit>
[[gnu::flatten]] void round_units(const CodeRows& m, const float* x, uint32_t* words) {
  constexpr float kRounder = 0x1.8p23f;  // Adding it leaves no bits for a fraction.
  const int zero_point = m.zero_point - code_bias(m.bits);
  for (int64_t u = 0; u < m.units(); ++u, x += Unit, words += words_per_unit(Unit)) {
    Vec peak = {};
    for (int i = 0; i < Unit; i += kLanes) peak = maximum(peak, abs(load(x + i)));
    // A NaN or an infinity reaches the results through the scale.
    const float scale = across_lanes<maximum>(peak)[0] / kLargestActivation;
    const float inverse = scale >= __FLT_MIN__ ? 1 / scale : 0;
    auto* const bytes = reinterpret_cast<uint8_t*>(words);
    Vec sums = {};
    for (int i = 0; i < Unit; i += kLanes) {
      Vec steps = load(x + i) * inverse + kRounder - kRounder;
      steps = steps == steps ? steps : Vec{};
      store_bytes(bytes + i, __builtin_convertvector(steps, Bits));
      sums += steps;
    }
    for (int i = 0; m.bits < 8 && i < Unit; i += 16)
      shuffle_bytes<0, 2, 4, 6, 1, 3, 5, 7>(bytes + i);
    const float sum = across_lanes<add>(sums)[0];
    uint32_t* const fields = words + Unit / 4;
    fields[kUnitScale] = __builtin_bit_cast(uint32_t, scale);
    fields[kUnitCorrection] = -zero_point * static_cast<int>(sum);
    fields[kUnitTotal] = __builtin_bit_cast(uint32_t, sum* scale);
  }
}

void round_row(const CodeRows& m, const float* x, uint32_t* words) {
  m.unit == 32 ? round_units<32>(m, x, words) : round_units<16>(m, x, words);
}

// Each step of an arranged row is these four vectors.
enum StepVector { kFirstWords, kSecondWords, kScales, kCorrections, kStepVectors };

int64_t totals_start(const CodeRows& m) {
  return (m.length + kCodeStep - 1) / kCodeStep * kCodeStep / 2;
}

void arrange_row(const CodeRows& m, const uint32_t* words, uint32_t* arranged) {
  const int lanes_per_unit = m.unit / 8;
  const int64_t totals = totals_start(m), units = m.units();
  __builtin_memset(arranged, 0, totals * sizeof *arranged);
  for (int64_t u = 0; u < units; ++u, words += words_per_unit(m.unit)) {
    const uint32_t* fields = words + m.unit / 4;
    const uint64_t lane = u * lanes_per_unit;
    uint32_t* const to = arranged + lane / kLanes * kStepVectors * kLanes + lane % kLanes;
    for (int i = 0; i < lanes_per_unit; ++i) {
      to[kFirstWords * kLanes + i] = words[2 * i];
      to[kSecondWords * kLanes + i] = words[2 * i + 1];
      to[kScales * kLanes + i] = fields[kUnitScale];
    }
    to[kCorrections * kLanes] = fields[kUnitCorrection];
    arranged[totals + u] = fields[kUnitTotal];
  }
}

// The scale of each lane's codes.
template <int Unit, int... I>
ALNICO_INLINE Vec lane_scales(Vec of_units, LaneList<I...>) {
  return __builtin_shufflevector(of_units, of_units, (I * 8 / Unit)...);
}

// Four rows of codes share each load of the activations.
template <int CodeBits, int Unit, int Rows>
[[gnu::flatten, gnu::noinline]] void gemv_rows(const CodeRows& shared, const uint32_t* arranged,
                                               int64_t arranged_stride, float* out,
                                               int64_t stride) {
  constexpr bool kSigned = code_bias(CodeBits) != 0;
  const CodeRows m = shared;
  const int64_t units = m.length / Unit;
  for (int64_t j = 0; j < m.rows; j += 4) {
    const auto row = [&](int i) { return j + i < m.rows ? j + i : j; };
    const uint8_t* codes[4];
    const float* scales[4];
    ALNICO_UNROLL
    for (int i = 0; i < 4; ++i) {
      codes[i] = m.codes + row(i) * m.row_bytes;
      scales[i] = m.scales + row(i) * units;
    }
    Vec totals[Rows][4] = {};
    for_each_step(0, m.length, [&](uint64_t at, int64_t count) {
      prefetch_beyond(codes[0] + 4 * m.row_bytes + at / 2 * CodeBits, kStep / 2 * CodeBits);
      ALNICO_UNROLL
      for (int i = 0; i < 4; ++i) {
        const Codes w = load_codes<CodeBits>(codes[i], m.length, at, count);
        const float* own = scales[i] + at / Unit;
        const Vec scale =
            lane_scales<Unit>(count == kStep ? load(own) : load(own, count / Unit), kLaneList);
        ALNICO_UNROLL
        for (int r = 0; r < Rows; ++r) {
          const auto x = [&](StepVector v) {
            return load_words(arranged + r * arranged_stride + at / 2 + v * kLanes);
          };
          Words sums = x(kCorrections),
                partial = add_products<kSigned>(begin_sum(sums), w.first, x(kFirstWords));
          if constexpr (words_per_sum(CodeBits) == 1)
            partial = begin_sum(sums = end_sum(sums, partial));
          sums = end_sum(sums, add_products<kSigned>(partial, w.second, x(kSecondWords)));
          totals[r][i] = fma(to_float(sums), scale * Vec(x(kScales)), totals[r][i]);
        }
      }
    });
    if (m.offsets) {
      const auto* unit_totals = reinterpret_cast<const float*>(arranged + totals_start(m));
      for_each_vector(units, [&](int64_t u, int64_t lanes) {
        for_each_sum<Rows, 4>([&](int r, int i) {
          totals[r][i] = fma(load(m.offsets + row(i) * units + u, lanes),
                             load(unit_totals + r * arranged_stride + u, lanes), totals[r][i]);
        });
      });
    }
    ALNICO_UNROLL
    for (int r = 0; r < Rows; ++r)
      store(out + r * stride + j, four_sums(totals[r][0], totals[r][1], totals[r][2], totals[r][3]),
            m.rows - j < 4 ? m.rows - j : 4);
  }
}

void gemv(const CodeRows& m, const uint32_t* arranged, int64_t arranged_stride, int rows,
          float* out, int64_t stride) {
  with_bits(m.bits, [&]<int CodeBits>() {
    const auto single = m.unit == 32 ? gemv_rows<CodeBits, 32, 1> : gemv_rows<CodeBits, 16, 1>;
    const auto several =
        m.unit == 32 ? gemv_rows<CodeBits, 32, kGemvRows> : gemv_rows<CodeBits, 16, kGemvRows>;
    (rows == 1 ? single : several)(m, arranged, arranged_stride, out, stride);
  });
}

// A lane has one row of activations, and each word of codes is broadcast. So the weights are never
// transposed, and one scale serves a whole vector of sums.
template <int Unit, int Vectors, int WordsPerSum, bool kSigned>
[[gnu::flatten, gnu::noinline]] void gemm_tiles(const CodeRows& shared, const uint32_t* panel,
                                                float* out, int64_t stride) {
  constexpr int kWords = Unit / 4, kRun = WordsPerSum < kWords ? WordsPerSum : kWords;
  const CodeRows m = shared;
  const int64_t units = m.length / Unit;
  const auto each = [](auto body) { for_each_sum<kGemmRows, Vectors>(body); };
  for (int64_t top = 0; top < m.rows; top += kGemmRows) {
    Vec totals[kGemmRows][Vectors] = {};
    const uint8_t* codes = m.codes + top * m.row_bytes;
    const uint32_t* words = panel;
    for (int64_t u = top * units; u < (top + 1) * units; ++u) {
      const auto x = [&](int word, int v) {
        return load_words(words + (word * Vectors + v) * kLanes);
      };
      Words sums[kGemmRows][Vectors], partials[kGemmRows][Vectors];
      each([&](int r, int v) { sums[r][v] = x(kWords + kUnitCorrection, v); });
      ALNICO_UNROLL
      for (int k = 0; k < kWords; ++k) {
        each([&](int r, int v) {
          uint32_t four;
          __builtin_memcpy(&four, codes + r * m.row_bytes + 4 * k, sizeof four);
          if (k % kRun == 0) partials[r][v] = begin_sum(sums[r][v]);
          partials[r][v] = add_products<kSigned>(partials[r][v], Words{} + four, x(k, v));
          if (k % kRun == kRun - 1) sums[r][v] = end_sum(sums[r][v], partials[r][v]);
        });
      }
      each([&](int r, int v) {
        totals[r][v] = fma(to_float(sums[r][v]) * Vec(x(kWords + kUnitScale, v)),
                           m.scales[u + r * units], totals[r][v]);
      });
      if (m.offsets) {
        each([&](int r, int v) {
          totals[r][v] =
              fma(Vec(x(kWords + kUnitTotal, v)), m.offsets[u + r * units], totals[r][v]);
        });
      }
      codes += Unit;
      words += words_per_unit(Unit) * Vectors * kLanes;
    }
    each([&](int r, int v) { store(out + (top + r) * stride + v * kLanes, totals[r][v]); });
  }
}

void gemm(const CodeRows& m, const uint32_t* panel, int vectors, float* out, int64_t stride) {
  with_bits(m.bits, [&]<int CodeBits>() {
    constexpr int kRun = words_per_sum(CodeBits);
    constexpr bool kSigned = kSumsInShorts && code_bias(CodeBits) != 0;
    const auto narrow =
        m.unit == 32 ? gemm_tiles<32, 1, kRun, kSigned> : gemm_tiles<16, 1, kRun, kSigned>;
    const auto wide = m.unit == 32 ? gemm_tiles<32, kGemmVectors, kRun, kSigned>
                                   : gemm_tiles<16, kGemmVectors, kRun, kSigned>;
    (vectors == 1 ? narrow : wide)(m, panel, out, stride);
  });
}

}  // namespace

extern constinit const QuantizedKernels ALNICO_SIMD_TABLE = {
    .lanes = kLanes,
    .panel = kGemmVectors * kLanes,
    .tile_rows = kGemmRows,
    .gemv_rows = kGemvRows,
    .scale_runs = scale_runs,
    .dequantize = dequantize,
    .round_row = round_row,
    .arrange_row = arrange_row,
    .gemv = gemv,
    .unpack = unpack,
    .gemm = gemm,
};

}  // namespace alnico::cpu
