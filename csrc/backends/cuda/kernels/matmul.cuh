// Products in the types that cuBLASLt is not used for, with a thread for each element.
#pragma once

#include "geometry.cuh"

template <class T, class Locator>
void plain_matmul(Line<const T> a, Line<const T> b, Index depth, T* out, Locator locate) {
  constexpr Index kBlock = 256;  // Summing in blocks keeps a long sum accurate.
  using Total = decltype(wrapping(T()));
  const auto at = locate(thread_index());
  Total total = 0;
  for (Index first = 0; first < depth; first += kBlock) {
    Total part = 0;
    for (Index k = first; k < min(first + kBlock, depth); ++k)
      part = part + wrapping((a + at[0])[k]) * wrapping((b + at[1])[k]);
    total = total + part;
  }
  out[thread_index()] = total;
}
