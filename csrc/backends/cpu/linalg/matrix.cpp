// The matrix product of factorisations, on the float64 microkernel.
//
// A complex product is a real one of twice the depth and width, in which each element x + iy of `b`
// is the block ((x, y), (-y, x)). Only packing differs.
#include "backends/cpu/linalg/matrix.h"

namespace alnico::cpu {
namespace {

// A task's share of the result, and of the terms at a time. Widths and depths count doubles.
constexpr int64_t kMostRows = 32 * kTileRows, kWidth = 64, kDepth = 128, kWidestPanel = 32;

void pack(double* panel, int64_t width, double scale, const Strided<double>& b) {
  if (b.column_stride == 1) {
    for (int64_t k = 0; k < b.rows; ++k) {
      const double* row = b.data + k * b.row_stride;
      for (int64_t j = 0; j < b.columns; ++j) panel[k * width + j] = scale * row[j];
    }
    return;
  }
  // A cache line of each column at a time.
  constexpr int64_t kLine = kAlignment / sizeof(double);
  for (int64_t top = 0; top < b.rows; top += kLine) {
    const int64_t bottom = std::min(top + kLine, b.rows);
    for (int64_t j = 0; j < b.columns; ++j) {
      for (int64_t k = top; k < bottom; ++k) panel[k * width + j] = scale * b(k, j);
    }
  }
}

void pack(double* panel, int64_t width, double scale, const Strided<Complex128>& b) {
  for (int64_t k = 0; k < b.rows; ++k) {
    double *const upper = panel + 2 * k * width, *const lower = upper + width;
    for (int64_t j = 0; j < b.columns; ++j) {
      const Complex128 element = scale * b(k, j);
      upper[2 * j] = lower[2 * j + 1] = element.real();
      upper[2 * j + 1] = element.imag();
      lower[2 * j] = -element.imag();
    }
  }
}

// `a` has plain rows. Of column j, only the first `needed_rows + j` rows matter.
template <class T>
void multiply_block(const Matrix<T>& c, double scale, const Strided<T>& a, const Strided<T>& b,
                    int64_t needed_rows) {
  constexpr int kEach = kParts<T>;
  const Simd& loops = simd();
  const int64_t width = loops.panel / 2;
  alignas(kAlignment) double panel[kDepth * kWidestPanel];
  for (int64_t front = 0; front < b.rows; front += kDepth / kEach) {
    const int64_t terms = std::min(kDepth / kEach, b.rows - front);
    for (int64_t left = 0; left < c.columns; left += width / kEach) {
      const int64_t count = std::min(width / kEach, c.columns - left);
      const int64_t rows = std::min(c.rows, needed_rows + left + count - 1);
      if (rows <= 0) continue;
      if (count * kEach < width) std::fill_n(panel, terms * kEach * width, 0);
      pack(panel, width, scale, b.block(front, left, terms, count));
      for (int64_t row = 0; row < rows; row += kTileRows) {
        loops.gemm64({reinterpret_cast<const double*>(a.data + row * a.row_stride + front), panel,
                      parts_of(c[row] + left), a.row_stride * kEach, c.stride * kEach,
                      terms * kEach, static_cast<int>(std::min<int64_t>(kTileRows, rows - row)),
                      static_cast<int>(count * kEach)});
      }
    }
  }
}

}  // namespace

template <class T>
void multiply_add(const Matrix<T>& c, double scale, const Strided<T>& a, const Strided<T>& b,
                  Extent extent) {
  const int64_t depth = a.columns;
  if (c.rows == 0 || c.columns == 0 || depth == 0) return;
  if (!a.has_plain_rows()) return multiply_add(c, scale, Workspace<T>(a).read(), b, extent);
  if (c.columns == 1) {
    const Workspace<T> column(b.adjoint());
    for (int64_t i = 0; i < c.rows; ++i)
      *c[i] += scale * dot(column.data, a.data + i * a.row_stride, depth);
    return;
  }
  const int64_t width = kWidth / kParts<T>, across = ceil_div(c.columns, width);
  // How the result is divided changes no sum, so a narrow one is cut finer for the threads.
  const int64_t pieces =
      round_up(ceil_div(c.rows, kMostRows), across == 1 ? available_threads() : 1);
  const int64_t height = round_up(ceil_div(c.rows, pieces), kTileRows);
  const auto run = [&](int64_t first, int64_t last) {
    for (int64_t task = first; task < last; ++task) {
      const int64_t top = task / across * height, left = task % across * width;
      const int64_t rows = std::min(height, c.rows - top);
      const int64_t columns = std::min(width, c.columns - left);
      multiply_block(c.block(top, left, rows, columns), scale, a.block(top, 0, rows, depth),
                     b.block(0, left, depth, columns),
                     extent == Extent::upper ? left - top + 1 : rows);
    }
  };
  parallel_for(ceil_div(c.rows, height) * across, height * kWidth * depth / 4, run);
}

template void multiply_add(const Matrix<double>&, double, const Strided<double>&,
                           const Strided<double>&, Extent);
template void multiply_add(const Matrix<Complex128>&, double, const Strided<Complex128>&,
                           const Strided<Complex128>&, Extent);

}  // namespace alnico::cpu
