#include "backends/cpu/kernels/other_matmul.h"

#include "backends/cpu/kernels/gemv.h"
#include "backends/cpu/kernels/matmul.h"
#include "backends/cpu/kernels/simd.h"
#include "core/arrangement.h"
#include "core/element.h"
#include "core/threads.h"
#include "core/widest.h"

namespace alnico::cpu {
namespace {

// One matrix of a stack.
template <class T>
struct Factor {
  const T* data;
  int64_t row_stride, column_stride;

  const T* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  Factor transposed() const { return {data, column_stride, row_stride}; }
};

// The pairs of matrices in a product.
class Factors {
 public:
  Factors(const View& a, const View& b, const View& out)
      : rows(a.shape[a.rank() - 2]),
        depth(a.shape.back()),
        columns(b.shape.back()),
        operands_{&a, &b},
        members_(members_of(a, b, out.shape.slice(0, out.rank() - 2))) {}

  int64_t count() const { return members_.size(); }

  template <class T>
  std::array<Factor<T>, 2> get(int64_t member) const {
    const auto offsets = members_.at(member);
    const auto factor = [&](int i) -> Factor<T> {
      const View& x = *operands_[i];
      return {x.data<T>() + offsets[i], x.strides[x.rank() - 2], x.strides.back()};
    };
    return {factor(0), factor(1)};
  }

  const int64_t rows, depth, columns;

 private:
  static StridedLoop<2> members_of(const View& a, const View& b, const Shape& batch) {
    const Shape a_strides = batch_strides(a, batch), b_strides = batch_strides(b, batch);
    return {batch, {&a_strides, &b_strides}};
  }

  const View* operands_[2];
  StridedLoop<2> members_;
};

constexpr int kMostTinyColumns = 8, kMostTinyDepth = 16;

// With a fixed width, a row's sums stay in registers.
template <class T, int Columns = kMostTinyColumns>
void multiply_tiny(const Factors& factors, T* out) {
  if constexpr (Columns > 1) {
    if (factors.columns < Columns) return multiply_tiny<T, Columns - 1>(factors, out);
  }
  const int64_t rows = factors.rows, depth = factors.depth;
  parallel_for(factors.count() * rows, depth * Columns, [&](int64_t first, int64_t last) {
    typedef T Piece __attribute__((vector_size(16)));
    constexpr int kEach = sizeof(Piece) / sizeof(T), kPieces = (Columns + kEach - 1) / kEach;
    Piece right[kMostTinyDepth][kPieces];
    for (int64_t member = first / rows, row = first; row < last; ++member) {
      const auto [a, b] = factors.get<T>(member);
      for (int64_t k = 0; k < depth; ++k) {
        Piece pieces[kPieces] = {};
#pragma GCC unroll 8
        for (int j = 0; j < Columns; ++j) pieces[j / kEach][j % kEach] = *b.at(k, j);
        std::copy_n(pieces, kPieces, right[k]);
      }
      for (const int64_t end = std::min(last, (member + 1) * rows); row < end; ++row) {
        Piece sums[kPieces] = {};
        for (int64_t k = 0; k < depth; ++k) {
          const T factor = *a.at(row - member * rows, k);
#pragma GCC unroll 8
          for (int j = 0; j < kPieces; ++j) sums[j] += factor * right[k][j];
        }
#pragma GCC unroll 8
        for (int j = 0; j < Columns; ++j) out[row * Columns + j] = sums[j / kEach][j % kEach];
      }
    }
  });
}

void pack_doubles(double* __restrict panel, int64_t pitch, Factor<double> b, int64_t rows,
                  int columns, int padded) {
  for (int64_t k = 0; k < rows; ++k, panel += pitch) {
    for (int j = 0; j < columns; ++j) panel[j] = *b.at(k, j);
    std::fill(panel + columns, panel + padded, 0);
  }
}

// Each task packs small panels of `b` as it goes, and runs a block of rows past each.
void multiply_blocked(const Factors& factors, double* out) {
  constexpr int64_t kRows = 32 * kTileRows, kColumns = 256, kDepth = 128, kWidestPanel = 32;
  const int64_t rows = factors.rows, depth = factors.depth, columns = factors.columns;
  const int64_t width = simd().panel / 2, down = ceil_div(rows, kRows),
                across = ceil_div(columns, kColumns);
  const auto run = [&](int64_t task) {
    const int64_t member = task / (down * across), top = task / across % down * kRows,
                  left = task % across * kColumns;
    const int64_t bottom = std::min(top + kRows, rows), right = std::min(left + kColumns, columns);
    const auto [a, b] = factors.get<double>(member);
    double* const c = out + member * rows * columns;
    const int64_t together = across == 1 ? bottom - top : 1;  // Whole rows adjoin.
    for (int64_t row = top; row < bottom; row += together)
      std::fill_n(c + row * columns + left, together * (right - left), 0);

    alignas(kAlignment) double panel[kDepth * kWidestPanel];
    for (int64_t front = 0; front < depth; front += kDepth) {
      const int64_t terms = std::min(kDepth, depth - front);
      for (int64_t column = left; column < right; column += width) {
        const int count = std::min(width, right - column),
                  padded = round_up(count, simd().lanes / 2);
        widest<pack_doubles>()(panel, width, {b.at(front, column), b.row_stride, b.column_stride},
                               terms, count, padded);
        for (int64_t row = top; row < bottom; row += kTileRows) {
          simd().gemm64({a.at(row, front), panel, c + row * columns + column, a.row_stride, columns,
                         terms, static_cast<int>(std::min<int64_t>(kTileRows, bottom - row)), count,
                         a.column_stride});
        }
      }
    }
  };
  const int64_t cost = std::min(rows, kRows) * std::min(columns, kColumns) * depth / 4 + 1;
  parallel_for(factors.count() * down * across, cost, [&](int64_t first, int64_t last) {
    for (int64_t task = first; task < last; ++task) run(task);
  });
}

// A vector or two times a matrix that is read in place, and only once. If `flips`, the vectors are
// the columns of b. Either way their elements are adjacent.
void multiply_vectors(const Factors& factors, bool flips, double* out) {
  constexpr int64_t kStrip = 1024, kTerms = 1024;  // Sums that stay in L1, and the terms of each.
  const int64_t vectors = flips ? factors.columns : factors.rows;
  const int64_t length = flips ? factors.rows : factors.columns, depth = factors.depth;
  const int64_t width = std::min(kStrip, ceil_div(length, available_threads()));
  const int64_t strips = ceil_div(length, width);
  const auto run = [&](int64_t task) {
    const int64_t member = task / strips, left = task % strips * width,
                  count = std::min(width, length - left);
    const auto [a, b] = factors.get<double>(member);
    const Factor x = flips ? b.transposed() : a, matrix = flips ? a.transposed() : b;
    double sums[2][kStrip], partials[2][kStrip];
    for (int64_t v = 0; v < vectors; ++v) std::fill_n(sums[v], count, 0);
    if (matrix.row_stride == 1) {
      for (int64_t j = 0; j < count; ++j) {
        for (int64_t k = 0; k < depth; k += kTerms) {
          for (int64_t v = 0; v < vectors; ++v)
            sums[v][j] +=
                simd().dot64(x.at(v, k), matrix.at(k, left + j), std::min(kTerms, depth - k));
        }
      }
    } else {
      for (int64_t front = 0; front < depth; front += kTerms) {
        for (int64_t v = 0; v < vectors; ++v) std::fill_n(partials[v], count, 0);
        for (int64_t k = front; k < std::min(front + kTerms, depth); ++k) {
          for (int64_t v = 0; v < vectors; ++v)
            simd().axpy64(partials[v], *x.at(v, k), matrix.at(k, left), count);
        }
        for (int64_t v = 0; v < vectors; ++v) simd().axpy64(sums[v], 1, partials[v], count);
      }
    }
    double* const c = out + member * vectors * length;
    for (int64_t v = 0; v < vectors; ++v) {
      for (int64_t j = 0; j < count; ++j)
        c[flips ? (left + j) * vectors + v : v * length + left + j] = sums[v][j];
    }
  };
  parallel_for(factors.count() * strips, width * depth, [&](int64_t first, int64_t last) {
    for (int64_t task = first; task < last; ++task) run(task);
  });
}

// A contiguous stack of matrices, in memory of its own.
struct Scratch : View {
  Scratch(DType type, const Layout& like, int64_t rows, int64_t columns) {
    Shape sizes = like.shape.slice(0, like.rank() - 2);
    sizes.append({rows, columns});
    const Layout layout = Layout::contiguous(type, sizes);
    buffer = Buffer(layout.bytes());
    static_cast<View&>(*this) = {layout, buffer.data()};
  }

  Buffer buffer;
};

// Complex matrices with adjacent columns, as real ones that are twice as wide.
View as_parts(const View& x, DType part) {
  View parts({part, x.shape, x.strides}, x.data());
  for (int64_t& stride : parts.strides) stride *= 2;
  parts.shape.back() *= 2;
  parts.strides.back() = 1;
  return parts;
}

// One real product does the work. The smaller operand is rearranged for it, and the larger is read
// as it lies.
template <class T>
void multiply_complex(const View& a, const View& b, const View& out) {
  using Number = std::complex<T>;
  const int64_t rows = a.shape[a.rank() - 2], depth = a.shape.back(), columns = b.shape.back();
  if (b.size() <= a.size()) {  // Each row of b is followed by i times itself.
    const Readable dense = Readable::contiguous(b);
    const Scratch doubled(b.dtype, b, 2 * depth, columns);
    for (int64_t at = 0; at < b.size(); at += columns) {
      const Number* row = dense.data<Number>() + at;
      Number* const pair = doubled.data<Number>() + 2 * at;
      for (int64_t j = 0; j < columns; ++j) {
        pair[j] = row[j];
        pair[columns + j] = {-row[j].imag(), row[j].real()};
      }
    }
    return matmul(as_parts(Readable::rows(a), dtype_of<T>()), as_parts(doubled, dtype_of<T>()),
                  as_parts(out, dtype_of<T>()), {});
  }
  // The real parts of each row of a are followed by its imaginary parts.
  const Readable dense = Readable::contiguous(a);
  const Scratch split(dtype_of<T>(), a, 2 * rows, depth),
      products(out.dtype, out, 2 * rows, columns);
  for (int64_t at = 0; at < a.size(); at += depth) {
    for (int64_t k = 0; k < depth; ++k) {
      split.data<T>()[2 * at + k] = dense.data<Number>()[at + k].real();
      split.data<T>()[2 * at + depth + k] = dense.data<Number>()[at + k].imag();
    }
  }
  matmul(split, as_parts(Readable::rows(b), dtype_of<T>()), as_parts(products, dtype_of<T>()), {});
  for (int64_t at = 0; at < out.size(); at += columns) {
    const Number *real = products.data<Number>() + 2 * at, *imaginary = real + columns;
    for (int64_t j = 0; j < columns; ++j)
      out.data<Number>()[at + j] = {real[j].real() - imaginary[j].imag(),
                                    real[j].imag() + imaginary[j].real()};
  }
}

// out += x @ matrix, for a few of the matrix's rows. `T` has no sign, so that overflow wraps.
template <class T>
void add_integer_rows(T* __restrict out, const T* x, Factor<T> matrix, int64_t depth,
                      int64_t width) {
  for (int64_t k = 0; k < depth; ++k) {
    const T* const row = matrix.at(k, 0);
    const auto factor = x[k] + 0u;
    for (int64_t j = 0; j < width; ++j) out[j] += factor * row[j];
  }
}

template <class T>
void multiply_integers(const Factors& factors, T* out) {
  constexpr int64_t kBlock = 256;  // The rows and columns of b that stay in the cache.
  const int64_t rows = factors.rows, depth = factors.depth, columns = factors.columns;
  const auto add_rows = widest<add_integer_rows<T>>();
  parallel_for(factors.count() * rows, depth * columns, [&](int64_t first, int64_t last) {
    std::fill(out + first * columns, out + last * columns, 0);
    for (int64_t left = 0; left < columns; left += kBlock) {
      for (int64_t top = 0; top < depth; top += kBlock) {
        for (int64_t row = first; row < last; ++row) {
          const auto [a, b] = factors.get<T>(row / rows);
          add_rows(out + row * columns + left, a.at(row % rows, top),
                   {b.at(top, left), b.row_stride, 1}, std::min(kBlock, depth - top),
                   std::min(kBlock, columns - left));
        }
      }
    }
  });
}

}  // namespace

Shape batch_strides(const Layout& matrices, const Shape& batch) {
  const int axes = matrices.rank() - 2;
  return Layout{matrices.dtype, matrices.shape.slice(0, axes), matrices.strides.slice(0, axes)}
      .broadcast_to(batch)
      .strides;
}

bool is_tiny_product(const Layout& a, const Layout& b) {
  // Up to these counts of products, for a matrix or for each row, packing would take longer.
  constexpr int64_t kMostProducts = 512, kMostOfRow = 16;
  const int64_t rows = a.shape[a.rank() - 2], depth = a.shape.back(), columns = b.shape.back();
  if (!is_kind(a.dtype, kFloat) || depth > kMostTinyDepth || columns > kMostTinyColumns)
    return false;
  // If one matrix meets many, their rows are one large product.
  const int64_t all_rows = b.rank() == 2 ? element_count(a.shape.slice(0, a.rank() - 1)) : rows;
  return depth * columns <= kMostOfRow || all_rows * depth * columns <= kMostProducts;
}

void tiny_matmul(const View& a, const View& b, const View& out) {
  if (out.size() == 0) return;
  out.dtype == DType::float32 ? multiply_tiny({a, b, out}, out.data<float>())
                              : multiply_tiny({a, b, out}, out.data<double>());
}

void float64_matmul(const View& a, const View& b, const View& out) {
  constexpr int64_t kMostVectors = 2, kLongRow = 32;
  const int64_t rows = a.shape[a.rank() - 2], depth = a.shape.back(), columns = b.shape.back();
  const auto suits = [&](const View& matrix, int64_t length) {
    return suits_gemv(matrix) && std::max(depth, length) >= kLongRow;
  };
  if (columns <= kMostVectors && suits(a, rows)) {
    const Readable vectors = Readable::in_order(b, with_innermost(b.rank() - 2, b.rank()));
    return multiply_vectors({a, vectors, out}, true, out.data<double>());
  }
  if (rows <= kMostVectors && suits(b, columns))
    return multiply_vectors({Readable::rows(a), b, out}, false, out.data<double>());
  // A narrow matrix that is transposed is still read along memory.
  if (std::abs(a.strides.back()) <= kLongRow)
    return multiply_blocked({a, b, out}, out.data<double>());
  multiply_blocked({Readable::spaced_rows(a), b, out}, out.data<double>());
}

void complex_matmul(const View& a, const View& b, const View& out) {
  out.dtype == DType::complex64 ? multiply_complex<float>(a, b, out)
                                : multiply_complex<double>(a, b, out);
}

void integer_matmul(const View& a, const View& b, const View& out) {
  visit_dtype(out.dtype, [&]<class T>() {
    if constexpr (is_kind(dtype_of<T>(), kInteger))
      multiply_integers({a, b, out}, out.data<std::make_unsigned_t<T>>());
  });
}

}  // namespace alnico::cpu
