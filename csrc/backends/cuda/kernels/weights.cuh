// Reading a weight matrix a chunk of a row at a time. Each kind of matrix has `fetch`, which only
// starts the loads, and `add_products`, which multiplies the chunks of several rows by activations.
#pragma once

#include "geometry.cuh"

// Weights are read once, so they should not push anything out of L1.
template <int kWords>
Pack<uint32, kWords> stream_words(const void* p) {
  Pack<uint32, kWords> x;
  if constexpr (kWords < 4) {
    x = load<kWords>(static_cast<const uint32*>(p));
  } else {
#pragma unroll
    for (int i = 0; i < kWords; i += 4) {
      asm volatile("ld.global.L1::no_allocate.v4.u32 {%0,%1,%2,%3}, [%4];"
                   : "=r"(x.at[i]), "=r"(x.at[i + 1]), "=r"(x.at[i + 2]), "=r"(x.at[i + 3])
                   : "l"(static_cast<const uint32*>(p) + i));
    }
  }
  return x;
}

// Each thread multiplies its chunks by itself, and so takes all the activations beside them.
template <int kElements>
struct ThreadByThread {
  static constexpr int kChunk = kElements, kTeams = 1;

  static bool takes_activations() { return true; }
  template <class X>
  static auto fetch_activations(const X& x, Index row_start, Index first) {
    return x.template fetch<kChunk>(row_start, first);
  }
};

template <class T>
struct DenseWeights : ThreadByThread<16 / sizeof(T)> {
  using DenseWeights::ThreadByThread::kChunk;
  using Chunk = Pack<uint32, 4>;

  const T* elements;
  Index length;

  Chunk fetch(Index row, Index first) const {
    return stream_words<4>(elements + row * length + first);
  }

  template <int kRows>
  void add_products(float (&totals)[kRows], const Chunk (&chunks)[kRows],
                    const Pack<T, kChunk>& activations) const {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const auto weights = bit_cast<Pack<T, kChunk>>(chunks[r]);
#pragma unroll
      for (int k = 0; k < kChunk; ++k)
        totals[r] = fmaf(wide(weights.at[k]), wide(activations.at[k]), totals[r]);
    }
  }
};

// A number for each group of a row, times one for each block of groups unless `Factor` is void.
template <class T, class Factor = void>
struct PerGroup {
  const T* values;
  const Factor* factors;
  Count groups, groups_per_block;

  float at(Index row, Count group) const {
    const Count position = row * groups + group;
    const float value = wide(values[position]);
    if constexpr (is_same<Factor, void>) {
      return value;
    } else {
      return value * float(wide(factors[position / groups_per_block]));
    }
  }
};

struct NoOffsets {};

// See ops/quantized_matrix.h and core/bit_planes.h. A *unit* is a part of a chunk, of 16 or 32
// codes, within which the scale is the same.
template <int kBits, int kUnit, class Scales, class Offsets>
struct QuantizedWeights : ThreadByThread<32> {
  static constexpr int kUnits = kChunk / kUnit;
  static constexpr bool kHasOffsets = !is_same<Offsets, NoOffsets>;

  struct Chunk {
    uint32 words[kBits];  // The planes, widest first.
    float scales[kUnits], offsets[kUnits];
  };

  const uint8* codes;
  Index length;
  float zero_point;
  Count group_size;
  Scales scales;
  Offsets offsets;

  Index row_bytes() const { return length / 8 * kBits; }

  Chunk fetch(Index row, Index first) const {
    Chunk chunk;
    fetch_plane<8>(chunk, row, first);
#pragma unroll
    for (int u = 0; u < kUnits; ++u) {
      const Count group = Count(first + u * kUnit) / group_size;
      chunk.scales[u] = scales.at(row, group);
      if constexpr (kHasOffsets) chunk.offsets[u] = offsets.at(row, group);
    }
    return chunk;
  }

  float element(const Chunk& chunk, int k) const {
    const float y = centered_code(chunk, k) * chunk.scales[k / kUnit];
    if constexpr (kHasOffsets) return y + chunk.offsets[k / kUnit];
    return y;
  }

  template <int kRows, class T>
  void add_products(float (&totals)[kRows], const Chunk (&chunks)[kRows],
                    const Pack<T, kChunk>& activations) const {
#pragma unroll
    for (int start = 0; start < kChunk; start += kUnit) {
      float sums[kRows] = {}, x_sum = 0;
#pragma unroll
      for (int k = start; k < start + kUnit; ++k) {
        const float activation = wide(activations.at[k]);
        x_sum += activation;
#pragma unroll
        for (int r = 0; r < kRows; ++r)
          sums[r] = fmaf(centered_code(chunks[r], k), activation, sums[r]);
      }
#pragma unroll
      for (int r = 0; r < kRows; ++r)
        totals[r] = add_scaled(totals[r], chunks[r], start, sums[r], x_sum);
    }
  }

 protected:
  // Adds a `sum` of codes times activations from within the unit of code k. `x_sum` is that of the
  // activations alone.
  static float add_scaled(float total, const Chunk& chunk, int k, float sum, float x_sum) {
    total = fmaf(sum, chunk.scales[k / kUnit], total);
    if constexpr (kHasOffsets) return fmaf(x_sum, chunk.offsets[k / kUnit], total);
    return total;
  }

  // The even or the odd codes of a run of eight, with a byte for each. They have under 8 bits.
  static uint32 code_bytes(const Chunk& chunk, int eighth, int odd) {
    uint32 bytes = 0;
    if constexpr (kBits & 4) bytes = chunk.words[eighth] >> 4 * odd & 0x0f0f0f0f;
    if constexpr (kBits & 2) {
      const uint32 x =
          __byte_perm(chunk.words[shift_of(2) + eighth / 2], 0, eighth % 2 ? 0x4342 : 0x4140);
      bytes |= ((x | x << 4) >> 2 * odd & 0x03030303) << shift_of(2);
    }
    if constexpr (kBits & 1) {
      uint32 x = chunk.words[shift_of(1)] >> 8 * eighth & 0xff;
      x = (x | x << 12) & 0x000f000f;
      bytes |= ((x | x << 6) >> odd & 0x01010101) << shift_of(1);
    }
    return bytes;
  }

 private:
  static constexpr int shift_of(int width) { return kBits & -(2 * width); }

  template <int kWidth>
  void fetch_plane(Chunk& chunk, Index row, Index first) const {
    if constexpr (kBits & kWidth) {
      const auto plane = stream_words<kWidth>(codes + row * row_bytes() +
                                              length / 8 * shift_of(kWidth) + first / 8 * kWidth);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) chunk.words[shift_of(kWidth) + i] = plane.at[i];
    }
    if constexpr (kWidth > 1) fetch_plane<kWidth / 2>(chunk, row, first);
  }

  // Code k minus the zero point. Putting a byte into the mantissa of a power of two is far quicker
  // than converting it.
  float centered_code(const Chunk& chunk, int k) const {
    constexpr float kAddend = 0x1p23f;
    const uint32 bytes = kBits == 8 ? chunk.words[k / 4 % kBits] : code_bytes(chunk, k / 8, k % 2);
    const int byte = kBits == 8 ? k % 4 : k % 8 / 2;
    return __uint_as_float(__byte_perm(bytes, __float_as_uint(kAddend), 0x7440 | byte)) -
           (kAddend + zero_point);
  }
};

template <int kBits, int kUnit, class Scales, class Offsets>
QuantizedWeights<kBits, kUnit, Scales, Offsets> quantized_weights(const uint8* codes, Index length,
                                                                  float zero_point,
                                                                  Count group_size, Scales scales,
                                                                  Offsets offsets) {
  return {{}, codes, length, zero_point, group_size, scales, offsets};
}
