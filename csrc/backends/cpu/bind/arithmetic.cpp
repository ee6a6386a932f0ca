#include "ops/arithmetic.h"

#include "backends/cpu/bind/tiles.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

void run_bitcast(const Launch& launch) {
  const View& x = launch.inputs[0];
  copy(View(Layout::contiguous(x.dtype, x.shape), launch.outputs[0].data()), x);
}

// Gauss-Jordan elimination in place, with the largest pivot of each column.
template <class T>
void invert(T* a, int64_t n) {
  std::vector<int64_t> pivots(n);
  for (int64_t k = 0; k < n; ++k) {
    int64_t& best = pivots[k] = k;
    for (int64_t i = k + 1; i < n; ++i) {
      if (!(std::abs(a[i * n + k]) <= std::abs(a[best * n + k]))) best = i;
    }
    T* const pivot_row = a + k * n;
    if (best != k) std::swap_ranges(pivot_row, pivot_row + n, a + best * n);
    const T pivot = std::exchange(pivot_row[k], 1);
    if (pivot == T(0)) fail(ErrorKind::value, "the matrix is singular");
    for (int64_t j = 0; j < n; ++j) pivot_row[j] /= pivot;
    parallel_for(n, 2 * n, [=](int64_t first, int64_t last) {
      for (T* row = a + first * n; row < a + last * n; row += n) {
        if (row == pivot_row) continue;
        const T factor = std::exchange(row[k], 0);
        for (int64_t j = 0; j < n; ++j) row[j] -= factor * pivot_row[j];
      }
    });
  }
  for (int64_t k = n - 1; k >= 0; --k) {
    for (int64_t i = 0; i < n; ++i) std::swap(a[i * n + k], a[i * n + pivots[k]]);
  }
}

// In double precision, as NumPy does.
template <class T>
void invert_each(const T* x, T* out, int64_t count, int64_t n) {
  using Wide = std::conditional_t<Complex<T>, std::complex<double>, double>;
  parallel_for(count, 2 * n * n * n, [&](int64_t first, int64_t last) {
    std::vector<Wide> matrix;
    for (int64_t start = first * n * n; start < last * n * n; start += n * n) {
      matrix.assign(x + start, x + start + n * n);
      invert(matrix.data(), n);
      std::ranges::transform(matrix, out + start, convert<T, Wide>);
    }
  });
}

void run_inv(const Launch& launch) {
  const Readable x = Readable::contiguous(launch.inputs[0]);
  const int64_t n = x.shape.back();
  visit_dtype(x.dtype, [&]<class T>() {
    if constexpr (std::is_floating_point_v<T> || Complex<T>)
      invert_each(x.data<T>(), launch.outputs[0].data<T>(), x.size() / (n * n), n);
  });
}

const Registration arithmetic_operations = {
    {ops::bitcast, {.run = run_bitcast}},
    {ops::inv,
     {.accepts = [](const Call& call) { return !is_half(call[0].dtype()); },
      .run = run_inv,
      .flops = [](Views inputs, const Attrs&) { return 2.0 * inputs[0].shape.back(); }}},
};

}  // namespace
}  // namespace alnico::cpu
