// Unpacking quantised weights in registers, and multiplying them by int8 activations.
#pragma once

#include "backends/cpu/simd/words.h"
#include "core/bit_planes.h"

namespace alnico::cpu {
namespace {

// A step along a row gives each lane eight codes.
constexpr int kStep = 8 * kLanes;

// Without VNNI, x86 sums pairs of products in 16 bits. Such sums are widened only now and then.
// Only VNNI multiplies all of uint8 by int8, so elsewhere 8-bit codes are made signed.
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
constexpr bool kSumsInShorts = false, kSignsBytes = false;
#elif defined(__AVX2__) && !defined(ALNICO_WIDE_VECTORS)
constexpr bool kSumsInShorts = true, kSignsBytes = true;
#else
constexpr bool kSumsInShorts = false, kSignsBytes = true;
#endif

// What unpacking takes off each code.
constexpr int code_bias(int bits) { return bits == 8 && kSignsBytes ? 128 : 0; }

// How many words of codes can be multiplied into one partial sum. Activations reach 127.
constexpr int words_per_sum(int bits) {
  return !kSumsInShorts || bits <= 4 ? 8 : bits == 8 ? 1 : 1 << (7 - bits);
}

// A partial sum starts as `begin_sum(sums)`, grows by `add_products`, and ends in `end_sum`.
ALNICO_INLINE Words begin_sum(Words sums) { return kSumsInShorts ? Words{} : sums; }

template <bool kSignedCodes>
ALNICO_INLINE Words add_products(Words partial, Words codes, Words x) {
#if defined(__AVX512VNNI__)
  return ALNICO_X86(dpbusd_epi32, Register(partial), Register(codes), Register(x));
#elif defined(__AVXVNNI__)
  return ALNICO_X86(dpbusd_avx_epi32, Register(partial), Register(codes), Register(x));
#elif defined(ALNICO_X86)
  if constexpr (kSignedCodes) {  // Their signs move to the activations.
#if defined(__AVX512BW__)
    x = ALNICO_X86(mask_sub_epi8, Register(x), _mm512_movepi8_mask(Register(codes)), Register{},
                   Register(x));
#else
    x = ALNICO_X86(sign_epi8, Register(x), Register(codes));
#endif
    codes = ALNICO_X86(abs_epi8, Register(codes));
  }
  return ALNICO_X86(add_epi16, Register(partial),
                    Register(ALNICO_X86(maddubs_epi16, Register(codes), Register(x))));
#elif defined(__ARM_FEATURE_DOTPROD)
  return Words(vdotq_s32(int32x4_t(partial), int8x16_t(codes), int8x16_t(x)));
#else
  using Halves = int16_t __attribute__((vector_size(4 * kLanes)));
  using UnsignedHalves = uint16_t __attribute__((vector_size(4 * kLanes)));
  const auto even = [](Words w) { return Halves(UnsignedHalves(w) << 8) >> 8; };
  const auto pairs = Words(even(codes) * even(x) + (Halves(codes) >> 8) * (Halves(x) >> 8));
  return partial + Words((Bits(pairs << 16) >> 16) + (Bits(pairs) >> 16));
#endif
}

ALNICO_INLINE Words end_sum([[maybe_unused]] Words sums, Words partial) {
#if defined(ALNICO_X86)
  if constexpr (kSumsInShorts)
    return sums + ALNICO_X86(madd_epi16, Register(partial), Register(Words{} + 0x00010001));
#endif
  return partial;
}

// With zeros after the first `bytes`, which may be none.
ALNICO_INLINE Words load_words(const uint8_t* p, int64_t bytes) {
  if (bytes >= 4 * kLanes) return load_words(p);
  if (bytes <= 0) return Words{};
#if defined(__AVX512BW__)
  return Words(_mm512_maskz_loadu_epi8((uint64_t{1} << bytes) - 1, p));
#else
  Words x = {};
  __builtin_memcpy(&x, p, bytes);
  return x;
#endif
}

// In each lane, four codes and then four more, a byte for each.
struct Codes {
  Words first, second;
};

template <int Parity, int... I>
ALNICO_INLINE Words alternate_words(Words a, Words b, LaneList<I...>) {
  return __builtin_shufflevector(a, b, (2 * I + Parity)...);
}

// One plane's part of the `count` codes that start at `p`.
template <int Width>
ALNICO_INLINE Codes load_plane(const uint8_t* p, int64_t count) {
  const int64_t bytes = count * Width / 8;
  if constexpr (Width == 8) {
    const Words a = load_words(p, bytes), b = load_words(p + 4 * kLanes, bytes - 4 * kLanes);
    return {alternate_words<0>(a, b, kLaneList), alternate_words<1>(a, b, kLaneList)};
  } else if constexpr (Width == 4) {
    const Words nibbles = load_words(p, bytes);
    return {nibbles & 0x0f0f0f0f, nibbles >> 4 & 0x0f0f0f0f};
  } else {
    Words whole;
    if (count < kStep) {
      whole = load_words(p, bytes);
      p = reinterpret_cast<const uint8_t*>(&whole);
    }
    // Each of a lane's four pairs of codes moves to a byte of its own, half of the way at a time.
    Words x;
    if constexpr (Width == 2) {
      x = zero_extended(reinterpret_cast<const uint16_t*>(p));
      x = (x | x << 8) & 0x00ff00ff;
      x |= x << 4;
    } else {
      x = zero_extended(p);
      x = (x | x << 12) & 0x000f000f;
      x |= x << 6;
    }
    constexpr uint32_t kMask = ((1 << Width) - 1) * 0x01010101;
    return {x & kMask, x >> Width & kMask};
  }
}

// `count` codes of a row of `length`, up to a step of them, from `first` on.
template <int CodeBits, int Width = 8>
ALNICO_INLINE Codes load_codes(const uint8_t* row, int64_t length, int64_t first, int64_t count) {
  Codes codes = {};
  if constexpr (Width > 1) codes = load_codes<CodeBits, Width / 2>(row, length, first, count);
  if constexpr (CodeBits & Width) {
    constexpr int kShift = plane_shift(CodeBits, Width);
    constexpr uint32_t kBias = code_bias(CodeBits) * 0x01010101u;
    const Codes plane = load_plane<Width>(row + length / 8 * kShift + first / 8 * Width, count);
    codes = {(codes.first | plane.first << kShift) ^ kBias,
             (codes.second | plane.second << kShift) ^ kBias};
  }
  return codes;
}

// Calls `body(first, count)` for each step. Whole ones have a constant `count`.
template <class Body>
ALNICO_INLINE void for_each_step(int64_t first, int64_t end, Body body) {
  for (; first + kStep <= end; first += kStep) body(first, kStep);
  if (first < end) body(first, end - first);
}

// Calls `body.operator()<bits>()`.
template <int CodeBits = kMostCodeBits, class Body>
ALNICO_INLINE void with_bits(int bits, Body body) {
  if (bits == CodeBits) return body.template operator()<CodeBits>();
  if constexpr (CodeBits > kFewestCodeBits) with_bits<CodeBits - 1>(bits, body);
}

}  // namespace
}  // namespace alnico::cpu
