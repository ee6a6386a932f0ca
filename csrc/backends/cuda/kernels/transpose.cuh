// An elementwise function of one operand whose innermost axis is not that of the result. A block
// takes a square through shared memory, so that it both reads and writes whole lines.
#pragma once

#include "combine.cuh"
#include "geometry.cuh"

// Rows are adjacent in x, and columns in the result. `locate` gives the offsets of a matrix in
// both.
template <int kSide, class From, class To, class Locator, class Function>
void transpose(Line<const From> x, Line<To> out, Index rows, Index columns, Locator locate,
               Function function) {
  constexpr int kLinesAtOnce = kBlockThreads / kSide;
  __shared__ From square[kSide][kSide + 1];  // The padding spreads a column over the banks.
  const Count across = (columns + kSide - 1) / kSide, down = (rows + kSide - 1) / kSide;
  const Count strip = blockIdx.x / across, matrix = strip / down;
  const Index left = (blockIdx.x - strip * across) * kSide, top = (strip - matrix * down) * kSide;
  const int along = threadIdx.x % kSide, first = threadIdx.x / kSide;
  const auto at = locate(matrix);

#pragma unroll
  for (int done = 0; done < kSide; done += kLinesAtOnce) {
    const int column = done + first;
    if (left + column < columns && top + along < rows)
      square[column][along] = (x + (at[0] + top + along))[left + column];
  }
  __syncthreads();
#pragma unroll
  for (int done = 0; done < kSide; done += kLinesAtOnce) {
    const int row = done + first;
    if (top + row < rows && left + along < columns)
      (out + (at[1] + left + along))[top + row] = function(square[along][row]);
  }
}
