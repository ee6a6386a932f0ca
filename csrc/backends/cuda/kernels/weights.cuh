// Reading a weight matrix a chunk of a row at a time, as floats. Each kind of matrix has `kChunk`,
// `fetch`, which only starts the loads, and `dot`.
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

template <class T>
struct DenseWeights {
  static constexpr int kChunk = 16 / sizeof(T);
  using Chunk = Pack<uint32, 4>;

  const T* elements;
  Index length;

  const void* row_start(Index row) const { return elements + row * length; }
  Index row_bytes() const { return length * sizeof(T); }
  Chunk fetch(Index row, Index first) const {
    return stream_words<4>(elements + row * length + first);
  }

  template <class X>
  float dot(const Chunk& chunk, const float (&x)[kChunk], float total) const {
    Pack<T, kChunk> weights;
    memcpy(&weights, &chunk, sizeof chunk);
#pragma unroll
    for (int k = 0; k < kChunk; ++k) total = fmaf(wide(weights.at[k]), x[k], total);
    return total;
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
struct QuantizedWeights {
  static constexpr int kChunk = 32, kUnits = kChunk / kUnit;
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

  const void* row_start(Index row) const { return codes + row * row_bytes(); }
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
    const float y =
        (code_plus<false>(chunk, k) - (kAddend<false> + zero_point)) * chunk.scales[k / kUnit];
    if constexpr (kHasOffsets) return y + chunk.offsets[k / kUnit];
    return y;
  }

  // Activations of a half type leave float32 bits to spare. The codes then keep a small addend,
  // which comes off once for each unit and not once for each code.
  template <class X>
  float dot(const Chunk& chunk, const float (&x)[kChunk], float total) const {
    constexpr bool kKeepsAddend = is_half<X> && kBits < 8;
    const float zero = kAddend<kKeepsAddend> + zero_point;
#pragma unroll
    for (int u = 0; u < kUnits; ++u) {
      float sum = 0, x_sum = 0;  // The latter is the same for every row, and is computed once.
#pragma unroll
      for (int k = u * kUnit; k < (u + 1) * kUnit; ++k) {
        const float code = code_plus<kKeepsAddend>(chunk, k);
        sum = fmaf(kKeepsAddend ? code : code - zero, x[k], sum);
        x_sum += x[k];
      }
      if constexpr (kKeepsAddend) sum = fmaf(-zero, x_sum, sum);
      total = fmaf(sum, chunk.scales[u], total);
      if constexpr (kHasOffsets) total = fmaf(x_sum, chunk.offsets[u], total);
    }
    return total;
  }

 private:
  template <bool kSmall>
  static constexpr float kAddend = kSmall ? 0x1p7f : 0x1p23f;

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

  // Code k plus the addend. Putting a byte into the mantissa of a power of two is far quicker than
  // converting it.
  template <bool kSmall>
  static float code_plus(const Chunk& chunk, int k) {
    uint32 bytes = chunk.words[k / 4 % kBits];
    int byte = k % 4;
    if constexpr (kBits < 8) {
      // The even or the odd codes of the eight around k.
      const int eighth = k / 8, odd = k % 2;
      bytes = 0;
      byte = k % 8 / 2;
      if constexpr (kBits & 4) bytes = chunk.words[eighth] >> 4 * odd & 0x0f0f0f0f;
      if constexpr (kBits & 2) {
        uint32 x =
            __byte_perm(chunk.words[shift_of(2) + eighth / 2], 0, eighth % 2 ? 0x4342 : 0x4140);
        bytes |= ((x | x << 4) >> 2 * odd & 0x03030303) << shift_of(2);
      }
      if constexpr (kBits & 1) {
        uint32 x = chunk.words[shift_of(1)] >> 8 * eighth & 0xff;
        x = (x | x << 12) & 0x000f000f;
        bytes |= ((x | x << 6) >> odd & 0x01010101) << shift_of(1);
      }
    }
    const uint32 selector = kSmall ? 0x7044 | byte << 8 : 0x7440 | byte;
    return __uint_as_float(__byte_perm(bytes, __float_as_uint(kAddend<kSmall>), selector));
  }
};

template <int kBits, int kUnit, class Scales, class Offsets>
QuantizedWeights<kBits, kUnit, Scales, Offsets> quantized_weights(const uint8* codes, Index length,
                                                                  float zero_point,
                                                                  Count group_size, Scales scales,
                                                                  Offsets offsets) {
  return {codes, length, zero_point, group_size, scales, offsets};
}
