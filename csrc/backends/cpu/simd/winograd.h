// Winograd's input and output transforms, vectorised over channels. The points are ordered 0,
// +near, -near, then for F(4, 3) +far and -far, and last infinity. For F(2, 3), near is 1.
#pragma once

#include "backends/cpu/simd/epilogue.h"

namespace alnico::cpu {
namespace {

constexpr float kNear = kWinogradNear, kNear2 = kNear * kNear;
constexpr float kFar = kWinogradFar, kFar2 = kFar * kFar;

ALNICO_INLINE void to_points(const Vec (&d)[4], Vec (&p)[4]) {
  p[0] = d[2] - d[0];
  p[1] = d[2] + d[1];
  p[2] = d[2] - d[1];
  p[3] = d[3] - d[1];
}

ALNICO_INLINE void to_points(const Vec (&d)[6], Vec (&p)[6]) {
  const Vec near_even = fma(d[2], -kFar2, d[4]), near_odd = fma(d[1], -kFar2, d[3]);
  const Vec far_even = fma(d[2], -kNear2, d[4]), far_odd = fma(d[1], -kNear2, d[3]);
  p[0] = fma(d[0], kNear2 * kFar2, fma(d[2], -(kNear2 + kFar2), d[4]));
  p[1] = fma(near_odd, kNear, near_even);
  p[2] = fma(near_odd, -kNear, near_even);
  p[3] = fma(far_odd, kFar, far_even);
  p[4] = fma(far_odd, -kFar, far_even);
  p[5] = fma(d[1], kNear2 * kFar2, fma(d[3], -(kNear2 + kFar2), d[5]));
}

ALNICO_INLINE void from_points(const Vec (&p)[4], Vec (&y)[2]) {
  y[0] = p[0] + p[1] + p[2];
  y[1] = p[1] - p[2] + p[3];
}

ALNICO_INLINE void from_points(const Vec (&p)[6], Vec (&y)[4]) {
  const Vec near_even = p[1] + p[2], near_odd = p[1] - p[2];
  const Vec far_even = p[3] + p[4], far_odd = p[3] - p[4];
  y[0] = p[0] + near_even + far_even;
  y[1] = fma(near_odd, kNear, far_odd * kFar);
  y[2] = fma(near_even, kNear2, far_even * kFar2);
  y[3] = fma(near_odd, kNear2 * kNear, fma(far_odd, kFar2 * kFar, p[5]));
}

// Applies `line` to each row of an In x In square and then to each column.
template <int In, int Out, void (*line)(const Vec (&)[In], Vec (&)[Out]), class Read, class Write>
ALNICO_INLINE void transform_square(Read read, Write write) {
  Vec half[In][Out], from[In], to[Out];
  ALNICO_UNROLL
  for (int i = 0; i < In; ++i) {
    ALNICO_UNROLL
    for (int j = 0; j < In; ++j) from[j] = read(i * In + j);
    line(from, half[i]);
  }
  ALNICO_UNROLL
  for (int j = 0; j < Out; ++j) {
    ALNICO_UNROLL
    for (int i = 0; i < In; ++i) from[i] = half[i][j];
    line(from, to);
    ALNICO_UNROLL
    for (int i = 0; i < Out; ++i) write(i * Out + j, to[i]);
  }
}

template <int Size>
[[gnu::flatten]] void winograd_input(const float* const* cells, int64_t channels, float* points,
                                     int64_t stride) {
  for_each_vector(channels, [&](int64_t channel, int64_t lanes) {
    transform_square<Size + 2, Size + 2, to_points>(
        [&](int i) { return load(cells[i] + channel, lanes); },
        [&](int i, Vec x) { store(points + i * stride + channel, x); });
  });
}

template <int Size>
[[gnu::flatten]] void winograd_output(const float* points, int64_t stride, int64_t channels,
                                      float* out, const int64_t* offsets,
                                      const TileEpilogue& shared) {
  const TileEpilogue finish = shared;
  for_each_vector(channels, [&](int64_t channel, int64_t lanes) {
    transform_square<Size + 2, Size, from_points>(
        [&](int i) { return load(points + i * stride + channel); },
        [&](int i, Vec x) {
          if (offsets[i] >= 0)
            finish_and_store(out, offsets[i] + channel, channel, lanes, x, finish);
        });
  });
}

}  // namespace
}  // namespace alnico::cpu
