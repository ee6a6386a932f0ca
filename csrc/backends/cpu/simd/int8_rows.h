// What comes before and after every product of 8-bit integers: joining its rows, and storing its
// sums.
#pragma once

#include "backends/cpu/simd/int8.h"
#include "backends/cpu/simd/words.h"

namespace alnico::cpu {
namespace {

template <class Element, int Count>
struct Piece {
  typedef Element Type __attribute__((vector_size(Count * sizeof(Element))));
};

// In pieces of the widest size that fits, of which the last overlaps the one before.
template <class Element, int Count = 4 * kLanes / sizeof(Element)>
ALNICO_INLINE void copy_bytes(Element* __restrict out, const uint8_t* __restrict x, int64_t length,
                              uint8_t flip) {
  if constexpr (Count > 1) {
    if (length < Count) return copy_bytes<Element, Count / 2>(out, x, length, flip);
  }
  const auto copy_piece = [&](int64_t at) {
    typename Piece<uint8_t, Count>::Type bytes;
    __builtin_memcpy(&bytes, x + at, Count);
    const auto elements =
        __builtin_convertvector(bytes ^ flip, typename Piece<Element, Count>::Type);
    __builtin_memcpy(out + at, &elements, sizeof elements);
  };
  for (int64_t at = 0; at + Count < length; at += Count) copy_piece(at);
  if (length > 0) copy_piece(length - Count);
}

template <class Element>
[[gnu::flatten]] void gather_bytes(uint8_t* out, int64_t row_bytes, const ByteRows& shared,
                                   uint8_t flip) {
  const ByteRows x = shared;  // A copy, which the stores cannot alias.
  for (int64_t r = 0; r < x.rows; ++r) {
    Element* const row = reinterpret_cast<Element*>(out + r * row_bytes);
    for (int64_t s = 0; s < x.segments; ++s)
      copy_bytes(row + s * x.length, x.starts[s * x.rows + r] + x.offset, x.length, flip);
  }
}

// `steps` is a result in units of its scale.
ALNICO_INLINE void store_steps(uint8_t* out, Vec steps, int64_t lanes, const Requantization& to) {
  constexpr float kRounder = 0x1.8p23f;  // Adding it leaves the nearest integer in the low bits.
  const Bits bytes = bits(clamp(steps, to.low, to.high) + kRounder) + to.zero;
  if (lanes >= kLanes) return store_bytes(out, bytes);
  uint8_t whole[kLanes];
  store_bytes(whole, bytes);
  __builtin_memcpy(out, whole, lanes);
}

// Stores `sums(row)`, which are integers or floats, for a vector of columns.
ALNICO_INLINE void store_columns(const Int8Results& results, int64_t rows, int64_t column,
                                 int64_t lanes, auto sums) {
  const Requantization& to = results.requantization;
  if (!to.scales) {
    float* const words = static_cast<float*>(results.data) + column;
#pragma GCC unroll 7
    for (int64_t r = 0; r < rows; ++r)
      store(words + r * results.stride, Vec(__builtin_convertvector(sums(r), Bits)), lanes);
    return;
  }
  const Vec scale = load(to.scales + column, lanes), bias = load(to.biases + column, lanes);
  uint8_t* const bytes = static_cast<uint8_t*>(results.data) + column;
#pragma GCC unroll 7
  for (int64_t r = 0; r < rows; ++r)
    store_steps(bytes + r * results.stride, fma(__builtin_convertvector(sums(r), Vec), scale, bias),
                lanes, to);
}

// Sums that start from this have the rows' zero point taken out.
ALNICO_INLINE Words starting_sums(const Int8Panel& p, int64_t column) {
  return load_words(p.column_sums + column) * -static_cast<uint32_t>(p.a_zero);
}

// Takes the columns' zero points out of `sums(row)`, for the rows from `top` on, and stores them.
ALNICO_INLINE void finish_columns(const Int8Panel& p, int64_t top, int64_t rows, int64_t column,
                                  int64_t lanes, auto sums) {
  store_columns(p.results.at(top, 0), rows, column, lanes, [&](int64_t r) {
    if (!p.row_sums) return Bits(sums(r));
    return Bits(sums(r) -
                load_words(p.b_zeros + column) * static_cast<uint32_t>(p.row_sums[top + r]));
  });
}

}  // namespace
}  // namespace alnico::cpu
