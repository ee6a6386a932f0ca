// The matrix inverse, by Gauss-Jordan elimination in double precision, as on the CPU.
#include "backends/cuda/writer.h"
#include "ir/builtin.h"
#include "ops/arithmetic.h"

namespace alnico::cuda {
namespace {

// Up to this size one block does all the work on a matrix. Beyond it, each phase is a launch.
constexpr int64_t kMostForOneBlock = 64, kElementsPerBlock = 2048;

// Each column has two phases. In the first, one block finds the pivot, brings its row up and scales
// it, and moves the column to `factors`. In the second, all blocks take that row off the others.
constexpr const char* kKernel = R"(
  using T = $type;
  __shared__ double sizes[256];
  __shared__ Index places[256];
  const Index n = $n, blocks = $blocks, matrix = blockIdx.x / blocks, block = blockIdx.x % blocks;
  const Index t = threadIdx.x;
  T *a = $work + matrix * n * n, *factors = $factors + matrix * n;
  int64* rows = $rows + matrix * n;
  for (Index phase = $round * $phases, end = phase + $phases; phase < end; ++phase, __syncthreads()) {
    const Index k = phase / 2;
    if (phase % 2) {
      for (Index at = block * 256 + t; at < n * n; at += blocks * 256) {
        if (at / n != k) a[at] = a[at] - factors[at / n] * a[k * n + at % n];
      }
    } else if (block == 0) {
      double most = -1;
      Index best = k;
      const auto offer = [&](double size, Index row) {
        if (size > most || (size == most && row < best)) most = size, best = row;
      };
      for (Index row = k + t; row < n; row += 256) {
        const complex128 z = a[row * n + k];
        offer(z != z ? INFINITY : hypot(z.real, z.imag), row);
      }
      for (int half = 128; sizes[t] = most, places[t] = best, __syncthreads(), half > 0; half /= 2) {
        if (t < half) offer(sizes[t + half], places[t + half]);
        __syncthreads();
      }
      best = places[0];
      const T pivot = a[best * n + k];
      if (t == 0 && pivot == T(0)) report($fault, $kind);
      __syncthreads();
      for (Index j = t; j < n; j += 256) {
        const T chosen = j == k ? T(1) : a[best * n + j];
        a[best * n + j] = a[k * n + j];
        a[k * n + j] = chosen / pivot;
        if (k == 0) rows[j] = j;
      }
      __syncthreads();
      for (Index row = t; row < n; row += 256) {
        if (row != k) factors[row] = a[row * n + k], a[row * n + k] = 0;
      }
      if (t == 0) {
        const int64 held = rows[k];
        rows[k] = rows[best], rows[best] = held;
      }
    }
  }
)";

std::vector<Operand> lower(Lowering& lowering, Site& site) {
  const Layout& result = site.results[0];
  const int64_t n = result.shape.back(), count = result.size() / (n * n);
  const DType wide = promote(result.dtype, DType::float64);
  const Operand work = lowering.temporary(Layout::contiguous(wide, result.shape));
  const Operand factors = lowering.temporary(Layout::contiguous(wide, {count, n})),
                rows = lowering.temporary(Layout::contiguous(DType::int64, {count, n})),
                out = lowering.temporary(result);
  const Attrs none;
  add_map(lowering, {{site.inputs[0]}, {{&ops::astype, &none, wide, {0}}}}, work);

  const bool is_small = n <= kMostForOneBlock;
  const int64_t blocks = is_small ? 1 : ceil_div(n * n, kElementsPerBlock);
  Writer w(lowering);
  w.launch(count * blocks, Writer::kThreads,
           fill(kKernel, {{"type", to_string(wide)},
                          {"n", w.number(n)},
                          {"blocks", w.number(blocks)},
                          {"work", w.output(work)},
                          {"factors", w.output(factors)},
                          {"rows", w.output(rows)},
                          {"round", w.round(is_small ? 1 : 2 * n)},
                          {"phases", w.number(is_small ? 2 * n : 1)},
                          {"fault", w.fault()},
                          {"kind", cat(int64_t{kSingular})}}),
           2.0 * n * result.size());

  // The exchanges of rows come back as exchanges of columns.
  Writer last(lowering);
  last.for_each(
      result.size(),
      fill("$y[i - i % $n + $rows[i / $n / $n * $n + i % $n]] = convert<$type>($work[i]);",
           {{"y", last.output(out)},
            {"n", last.number(n)},
            {"rows", last.input(rows)},
            {"work", last.input(work)},
            {"type", to_string(result.dtype)}}));
  return {out};
}

const Registration registration = {{ops::inv, {.accepts = is_not_half, .lower = lower}}};

}  // namespace
}  // namespace alnico::cuda
