#include "backends/cpu/kernels/matmul.h"

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/gemv.h"
#include "backends/cpu/kernels/other_matmul.h"
#include "backends/cpu/kernels/simd.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

constexpr int64_t kThinRows = 48, kLongRow = 64, kLargeMatrix = 16 << 10;

View with_axis(View view, int axis) {
  view.shape.insert(axis, 1);
  view.strides.insert(axis, 1);
  return view;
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
  if (out.dtype != DType::float32 || b.rank() != 2 || b.size() == 0) return false;
  // A few columns would leave most of each panel empty.
  if (b.shape[1] < kTileRows)
    return a.rank() == 2 && b.shape[1] <= kGemvRows && a.shape[1] >= kLongRow &&
           a.size() >= kLargeMatrix && suits_gemv(a);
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

bool has_finish(const Epilogue& epilogue) {
  const auto [bias, residual, low, high] = epilogue.finish;
  return bias || residual || low != TileEpilogue().low || high != TileEpilogue().high;
}

void matmul_flipped(const View& a, const View& b, const View& out, const Epilogue& epilogue) {
  const int64_t columns = b.shape[1], rows = out.size() / columns;
  const Buffer buffer(out.bytes());
  const View flipped(Layout::contiguous(out.dtype, {columns, rows}), buffer.data());
  matmul_float32(Readable::spaced_rows(transposed(b)),
                 transposed(a.with(*a.reshaped({rows, b.shape[0]}))), {}, flipped, {});
  if (!has_finish(epilogue)) {
    copy(out.with(*out.reshaped({rows, columns})), transposed(flipped));
  } else {
    const Readable sums = Readable::contiguous(transposed(flipped));
    for (int64_t at = 0; at < out.size(); at += columns)
      simd().finish(out.data<float>() + at, sums.data<float>() + at, columns,
                    epilogue.finish.at(0, at));
  }
  epilogue.activate(out.data<float>(), rows, columns, columns);
}

}  // namespace

void matmul_packed(const View& a, const float* b, const View& out, const Epilogue& epilogue,
                   Elements elements) {
  multiply_batches(Readable::rows(a), a.rank() - 1, StridedLoop<2>({}, {}), b, out, epilogue,
                   nullptr, elements);
}

void matmul(const View& a, const View& b, const View& out, const Epilogue& epilogue) {
  if (a.rank() == 1) return matmul(with_axis(a, 0), b, with_axis(out, out.rank() - 1), epilogue);
  if (is_tiny_product(a, b) && !has_finish(epilogue)) {
    tiny_matmul(a, b, out);
    return epilogue.activate(out.data<float>(), 1, out.size(), out.size());
  }
  if (is_kind(out.dtype, kComplex)) return complex_matmul(a, b, out);
  if (is_better_flipped(a, b, out)) return matmul_flipped(a, b, out, epilogue);
  if (out.dtype == DType::float64) return float64_matmul(a, b, out);
  if (out.dtype != DType::float32) return integer_matmul(Readable::rows(a), Readable::rows(b), out);
  matmul_float32(Readable::spaced_rows(a), b, out.shape.slice(0, out.rank() - 2), out, epilogue);
}

}  // namespace alnico::cpu
