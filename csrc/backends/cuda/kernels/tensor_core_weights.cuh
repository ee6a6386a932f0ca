// Products of half activations with codes of up to 7 bits, on the tensor cores. With one arithmetic
// instruction for each code, the ordinary cores could not keep up with memory.
//
// The tensor cores serve as 32 separate dot products. A warp's 16x16 operand holds codes: each lane
// has four from each of two rows, and the four lanes of a team have different chunks of those rows.
// The 16x8 operand has two columns for each lane of a team, with the activations of the first and
// the second half of that lane's chunk beside its codes, and zeros elsewhere. So each lane gets the
// sums of the codes that it loaded itself, and has their scales.
#pragma once

#include "tensor_cores.cuh"
#include "weights.cuh"

// Rows must be whole multiples of four chunks, so that a warp's lanes stay together.
template <class Quantized>
struct TensorCoreWeights : Quantized {
  static constexpr int kTeams = 8, kHalf = Quantized::kChunk / 2;
  using typename Quantized::Chunk;

  // A lane holds a part of this column of the second operand.
  static int column() { return threadIdx.x % kWarpSize / 4; }
  static bool takes_activations() { return column() / 2 == threadIdx.x % 4; }
  template <class X>
  static auto fetch_activations(const X& x, Index row_start, Index first) {
    return x.template fetch<kHalf>(row_start, first + column() % 2 * kHalf);
  }

  template <int kRows, class T>
  void add_products(float (&totals)[kRows], const Chunk (&chunks)[kRows],
                    const Pack<T, kHalf>& activations) const {
    // A code under this byte is the half-precision number `kAddend + code`.
    constexpr uint32 kHighByte = is_same<T, float16> ? 0x64 : 0x43;
    constexpr float kAddend = is_same<T, float16> ? 1024 : 128;
    constexpr uint32 kOnes = is_same<T, float16> ? 0x3c003c00 : 0x3f803f80;
    const auto pairs = bit_cast<Pack<uint32, kHalf / 2>>(activations);

    // Each has the sums of both columns, of which only that of its own half means anything.
    float x_sums[4] = {}, sums[kRows / 2][2][4] = {};
#pragma unroll
    for (int step = 0; step < 4; ++step) {
      // Codes come apart into the even and the odd ones of eight, and the activations follow them.
      const int eighth = step / 2, odd = step % 2;
      const uint32* const own = pairs.at + 4 * eighth;
      const uint32 selector = odd ? 0x7632 : 0x5410;
      const uint32 low = __byte_perm(own[0], own[1], selector),
                   high = __byte_perm(own[2], own[3], selector);
      multiply_add<T>(x_sums, {kOnes, kOnes, kOnes, kOnes}, low, high);
#pragma unroll
      for (int r = 0; r < kRows; r += 2) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const uint32 upper = Quantized::code_bytes(chunks[r], 2 * half + eighth, odd),
                       lower = Quantized::code_bytes(chunks[r + 1], 2 * half + eighth, odd);
          const uint32 codes[] = {
              __byte_perm(upper, kHighByte, 0x4140), __byte_perm(lower, kHighByte, 0x4140),
              __byte_perm(upper, kHighByte, 0x4342), __byte_perm(lower, kHighByte, 0x4342)};
          multiply_add<T>(sums[r / 2][half], codes, low, high);
        }
      }
    }

#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const float sum = sums[r / 2][half][r % 2 * 2 + half];
        totals[r] = Quantized::add_scaled(totals[r], chunks[r], half * kHalf,
                                          fmaf(-(kAddend + this->zero_point), x_sums[half], sum),
                                          x_sums[half]);
      }
    }
  }
};

template <class Quantized>
TensorCoreWeights<Quantized> on_tensor_cores(const Quantized& weights) {
  return {weights};
}
