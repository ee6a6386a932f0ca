// An elementwise function of one operand whose innermost axis is not that of the result. A block
// takes a square through shared memory, so that it both reads and writes whole lines.
#pragma once

#include "combine.cuh"
#include "geometry.cuh"

// Calls f(line, along) for a thread's packs of N, in a square of lines.
template <int kSide, int N, class F>
void for_each_pack_of_square(F f) {
#pragma unroll
  for (int done = 0; done < kSide * kSide; done += kBlockThreads * N) {
    const int element = done + threadIdx.x * N;
    if (element < kSide * kSide) f(element / kSide, element % kSide);
  }
}

// Rows are adjacent in x, and columns in the result. A thread reads kRead of those at once, and
// writes kWritten of these. `locate` gives the offsets of a matrix in both.
template <int kSide, int kRead, int kWritten, class From, class To, class Locator, class Function>
void transpose(Line<const From> x, Line<To> out, Index rows, Index columns, Locator locate,
               Function function) {
  constexpr int kPadding =
      (sizeof(From) + 3) / 4 * 4 / sizeof(From);  // Spreads a column over the banks.
  __shared__ alignas(16) From square[kSide][kSide + kPadding];
  const Count across = (columns + kSide - 1) / kSide, down = (rows + kSide - 1) / kSide;
  const Count strip = blockIdx.x / across, matrix = strip / down;
  const Index left = (blockIdx.x - strip * across) * kSide, top = (strip - matrix * down) * kSide;
  const auto at = locate(matrix);

  for_each_pack_of_square<kSide, kRead>([&](int column, int row) {
    if (left + column >= columns || top + row >= rows) return;
    const auto pack = load<kRead>(&(x + (at[0] + top + row))[left + column]);
#pragma unroll
    for (int k = 0; k < kRead; ++k) square[column][row + k] = pack.at[k];
  });
  __syncthreads();
  for_each_pack_of_square<kSide, kWritten>([&](int row, int column) {
    if (top + row >= rows || left + column >= columns) return;
    Pack<To, kWritten> pack;
#pragma unroll
    for (int k = 0; k < kWritten; ++k) pack.at[k] = function(square[column + k][row]);
    store(&(out + (at[1] + left + column))[top + row], pack);
  });
}
