#include "backends/cpu/kernels/matmul.h"

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/gemv.h"
#include "backends/cpu/kernels/simd.h"
#include "core/element.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

constexpr int64_t kThinRows = 48, kLargeMatrix = 16 << 10;

View with_axis(View view, int axis) {
  view.shape.insert(axis, 1);
  view.strides.insert(axis, 1);
  return view;
}

// The strides of a stack of matrices along broadcast batch axes.
Shape batch_strides(const Layout& matrices, const Shape& batch) {
  const int axes = matrices.rank() - 2;
  return Layout{matrices.dtype, matrices.shape.slice(0, axes), matrices.strides.slice(0, axes)}
      .broadcast_to(batch)
      .strides;
}

// Multiplies the rows of `a`, over `row_axes` axes before the last, by each matrix: of `b`, which
// is packed, or else of `unpacked`.
void multiply_batches(const View& a, int row_axes, const StridedLoop<2>& batch, const float* b,
                      const View& out, const Epilogue& epilogue, const View* unpacked = nullptr,
                      Elements elements = Elements::floats) {
  const int last = a.rank() - 1;
  const Shape strides = a.strides.slice(last - row_axes, last);
  const StridedLoop<1> rows(a.shape.slice(last - row_axes, last), {&strides});
  const int64_t columns = out.shape.back();
  const auto locate_rows = [&](int64_t first, int64_t count, const float** starts) {
    rows.for_each_run(first, first + count, [&](const auto& at, int64_t length) {
      for (int64_t i = 0; i < length; ++i)
        *starts++ = a.data<float>() + at[0] + i * rows.inner().strides[0];
    });
  };
  const auto member = [&](int64_t index) {
    const auto [a_offset, b_offset] = batch.at(index);
    return Gemm::Member{a_offset, b_offset, index * rows.size() * columns};
  };
  const auto pack = [&](float* panels, const Gemm::Patch& patch) {
    const int64_t down = unpacked->strides[unpacked->rank() - 2], across = unpacked->strides.back();
    pack_panels(
        panels,
        unpacked->data<float>() + patch.b_offset + patch.offset * down + patch.left * across,
        patch.depth, patch.right - patch.left, down, across);
  };
  Gemm product{batch.size(), rows.size(), columns,           1,      a.shape[last], locate_rows,
               member,       b,           out.data<float>(), columns};
  if (unpacked) product.pack = pack;
  product.elements = elements;
  if (unpacked && unpacked->strides.back() == 1) {
    product.source = unpacked->data<float>();
    product.source_stride = unpacked->strides[unpacked->rank() - 2];
  }
  gemm(product, epilogue);
}

View transposed(const View& matrix) { return matrix.with(matrix.permuted({1, 0})); }

// Whether a @ b is quicker as (b.mT @ a.mT).mT, in which it is `b` that is read in place.
bool is_better_flipped(const View& a, const View& b, const View& out) {
  if (out.dtype != DType::float32 || b.rank() != 2 || b.shape[1] < kTileRows || b.size() == 0)
    return false;
  // A few rows times a large transposed matrix, as in a linear layer.
  const int64_t rows = out.size() / b.shape[1];
  if (b.strides[0] == 1 && b.strides[1] != 1 && rows > kGemvRows && rows <= kThinRows &&
      b.size() >= kLargeMatrix && b.shape[1] > 4 * kThinRows)
    return a.reshaped({rows, b.shape[0]}).has_value();
  // a.mT @ b, as in a weight's gradient, if that leaves less to transpose.
  return a.rank() == 2 && a.strides[0] == 1 && a.strides[1] != 1 &&
         b.size() + out.size() < a.size();
}

void matmul_float32(const View& a, const View& b, const Shape& batch, const View& out,
                    const Epilogue& epilogue) {
  // Each matrix meets just one row, or it is large and meets a few.
  const int64_t depth = a.shape.back(), columns = b.shape.back(), rows = out.size() / columns;
  const int64_t most = depth * columns >= kLargeMatrix ? kGemvRows : 1;
  if (suits_gemv(b) && b.rank() == 2 && rows <= most) {
    if (const auto merged = a.reshaped({rows, depth}))
      return gemv(a.with(*merged), b, {}, out.data<float>(), epilogue);
  }
  if (const int64_t own = a.shape[a.rank() - 2];
      suits_gemv(b) && own <= most && b.size() / columns * own >= a.size())
    return gemv(a, b, batch, out.data<float>(), epilogue);
  const int axes = b.rank() - 2;
  const Shape a_strides = batch_strides(a, batch);
  // All the rows that meet one matrix are few.
  if (out.size() / out.shape.back() / element_count(b.without_repeats().shape.slice(0, axes)) <=
      kFewRows) {
    const Shape b_strides = batch_strides(b, batch);
    if (axes == 0)
      return multiply_batches(a, a.rank() - 1, StridedLoop<2>({}, {}), nullptr, out, epilogue, &b);
    return multiply_batches(a, 1, StridedLoop<2>(batch, {&a_strides, &b_strides}), nullptr, out,
                            epilogue, &b);
  }
  // A matrix that broadcasting repeats is packed once.
  Layout distinct = b.without_repeats();
  distinct.shape[axes] = b.shape[axes];
  distinct.shape[axes + 1] = b.shape[axes + 1];
  Shape packed_shape = distinct.shape.slice(0, axes);
  packed_shape.append({1, packed_size(b.shape[axes], b.shape[axes + 1])});
  const Layout packed = Layout::contiguous(DType::float32, packed_shape);
  const Buffer buffer(packed.bytes());
  pack_matrices(buffer.data<float>(), b.with(distinct));

  const Shape b_strides = batch_strides(packed, batch);
  if (axes == 0) return matmul_packed(a, buffer.data<float>(), out, epilogue);
  multiply_batches(a, 1, StridedLoop<2>(batch, {&a_strides, &b_strides}), buffer.data<float>(), out,
                   epilogue);
}

void matmul_flipped(const View& a, const View& b, const View& out, const Epilogue& epilogue) {
  const int64_t columns = b.shape[1], rows = out.size() / columns;
  const Buffer buffer(out.bytes());
  const View flipped(Layout::contiguous(out.dtype, {columns, rows}), buffer.data());
  matmul_float32(Readable::spaced_rows(transposed(b)),
                 transposed(a.with(*a.reshaped({rows, b.shape[0]}))), {}, flipped, {});
  const auto [bias, residual, low, high] = epilogue.finish;
  if (!bias && !residual && low == TileEpilogue().low && high == TileEpilogue().high) {
    copy(out.with(*out.reshaped({rows, columns})), transposed(flipped));
  } else {
    const Readable sums = Readable::contiguous(transposed(flipped));
    for (int64_t at = 0; at < out.size(); at += columns)
      simd().finish(out.data<float>() + at, sums.data<float>() + at, columns,
                    epilogue.finish.at(0, at));
  }
  epilogue.activate(out.data<float>(), rows, columns, columns);
}

// Each task packs small panels of `b` as it goes, and runs a block of rows past each.
void matmul_float64(const View& a, const View& b, const Shape& batch, const View& out) {
  constexpr int64_t kRows = 32 * kTileRows, kColumns = 256, kDepth = 128, kWidestPanel = 32;
  const int64_t rows = a.shape[a.rank() - 2], depth = a.shape.back(), columns = b.shape.back();
  const int64_t a_stride = a.strides[a.rank() - 2], b_stride = b.strides[b.rank() - 2];
  const int64_t width = simd().panel / 2, down = ceil_div(rows, kRows),
                across = ceil_div(columns, kColumns);
  const Shape a_strides = batch_strides(a, batch), b_strides = batch_strides(b, batch);
  const StridedLoop<2> members(batch, {&a_strides, &b_strides});
  const auto run = [&](int64_t task) {
    const int64_t member = task / (down * across), top = task / across % down * kRows,
                  left = task % across * kColumns;
    const int64_t bottom = std::min(top + kRows, rows), right = std::min(left + kColumns, columns);
    const auto [a_offset, b_offset] = members.at(member);
    double* const c = out.data<double>() + member * rows * columns;
    for (int64_t row = top; row < bottom; ++row)
      std::fill_n(c + row * columns + left, right - left, 0);
    alignas(kAlignment) double panel[kDepth * kWidestPanel];
    for (int64_t front = 0; front < depth; front += kDepth) {
      const int64_t terms = std::min(kDepth, depth - front);
      for (int64_t column = left; column < right; column += width) {
        const int count = std::min(width, right - column);
        const double* source =
            b.data<double>() + b_offset + front * b_stride + column * b.strides.back();
        if (count < width) std::fill_n(panel, terms * width, 0);
        for (int64_t k = 0; k < terms; ++k) {
          for (int j = 0; j < count; ++j)
            panel[k * width + j] = source[k * b_stride + j * b.strides.back()];
        }
        for (int64_t row = top; row < bottom; row += kTileRows) {
          simd().gemm64({a.data<double>() + a_offset + row * a_stride + front, panel,
                         c + row * columns + column, a_stride, columns, terms,
                         static_cast<int>(std::min<int64_t>(kTileRows, bottom - row)), count});
        }
      }
    }
  };
  const int64_t cost = std::min(rows, kRows) * std::min(columns, kColumns) * depth / 4 + 1;
  parallel_for(members.size() * down * across, cost, [&](int64_t first, int64_t last) {
    for (int64_t task = first; task < last; ++task) run(task);
  });
}

// Integers are computed unsigned, in which overflow wraps.
template <class T>
void matmul_plain(const View& a, const View& b, const Shape& batch, const View& out) {
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  constexpr int64_t kBlock = 256;  // Of columns, and of the terms in a partial sum.
  const int64_t rows = a.shape[a.rank() - 2], depth = a.shape.back(), columns = b.shape.back();
  const Shape a_strides = batch_strides(a, batch), b_strides = batch_strides(b, batch);
  const StridedLoop<2> members(batch, {&a_strides, &b_strides});
  parallel_for(members.size() * rows, depth * columns, [&](int64_t first, int64_t last) {
    T partial[kBlock];
    std::fill(out.data<T>() + first * columns, out.data<T>() + last * columns, T{});
    for (int64_t left = 0; left < columns; left += kBlock) {
      const int64_t width = std::min(kBlock, columns - left);
      for (int64_t top = 0; top < depth; top += kBlock) {
        for (int64_t row = first; row < last; ++row) {
          const auto [a_offset, b_offset] = members.at(row / rows);
          const T* x = a.data<T>() + a_offset + row % rows * a.strides[a.rank() - 2];
          std::fill_n(partial, width, T{});
          for (int64_t k = top; k < std::min(top + kBlock, depth); ++k) {
            const T* y = b.data<T>() + b_offset + k * b.strides[b.rank() - 2] + left;
            for (int64_t j = 0; j < width; ++j)
              partial[j] = static_cast<T>(Wide(partial[j]) + Wide(x[k]) * Wide(y[j]));
          }
          T* z = out.data<T>() + row * columns + left;
          for (int64_t j = 0; j < width; ++j) z[j] = static_cast<T>(Wide(z[j]) + Wide(partial[j]));
        }
      }
    }
  });
}

}  // namespace

void matmul_packed(const View& a, const float* b, const View& out, const Epilogue& epilogue,
                   Elements elements) {
  multiply_batches(Readable::rows(a), a.rank() - 1, StridedLoop<2>({}, {}), b, out, epilogue,
                   nullptr, elements);
}

void matmul(const View& a, const View& b, const View& out, const Epilogue& epilogue) {
  if (a.rank() == 1) return matmul(with_axis(a, 0), b, with_axis(out, out.rank() - 1), epilogue);
  if (is_better_flipped(a, b, out)) return matmul_flipped(a, b, out, epilogue);
  const Shape batch = out.shape.slice(0, out.rank() - 2);
  const Readable left = Readable::spaced_rows(a);
  if (out.dtype == DType::float32) return matmul_float32(left, b, batch, out, epilogue);
  if (out.dtype == DType::float64) return matmul_float64(left, b, batch, out);
  visit_dtype(out.dtype, [&]<class T>() {
    if constexpr (std::is_signed_v<T> && std::is_integral_v<T>) {
      matmul_plain<std::make_unsigned_t<T>>(left, Readable::rows(b), batch, out);
    } else if constexpr (!Half<T> && !std::is_same_v<T, bool> && !std::is_floating_point_v<T>) {
      matmul_plain<T>(left, Readable::rows(b), batch, out);
    }
  });
}

}  // namespace alnico::cpu
