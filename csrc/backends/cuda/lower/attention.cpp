// Attention in half types, on the tensor cores, without storing the scores. The lengths are
// arguments, so a new one costs no compilation.
#include "ops/attention.h"

#include "backends/cuda/writer.h"

namespace alnico::cuda {
namespace {

// With this many queries, a warp takes two tiles of them, which halves its reading of the keys.
constexpr int64_t kLongQueries = 512, kManyQueries = 1 << 15;

// Each of a block's four warps takes M tiles of 16 queries against 64 keys at a time, and rescales
// its sums whenever a row's peak rises. The values arrive while the scores are computed, and the
// next keys while the values are summed. In the operands of a 16x8x16 product, a lane holds the
// rows `g` and `g + 8`, and in each group of 8 columns the pair at `t`.
constexpr const char* kKernel = R"(
  using T = $type;
  constexpr int D = $depth, E = $width, M = $tiles, kQueries = 64 * M, kKeys = 64;
  __shared__ alignas(16) T keys[kKeys][D + 8], values[kKeys][E + 8];
  const int lane = threadIdx.x % 32, g = lane / 4, t = lane % 4 * 2;
  const Index queries = $queries, length = $keys;
  const Count blocks = (queries + kQueries - 1) / kQueries, head = blockIdx.x / blocks;
  // The last queries have the most keys if it is causal, so they start first.
  const Index top = ((head + 1) * blocks - 1 - blockIdx.x) * kQueries;
  const Index row = top + threadIdx.x / 32 * 16 * M + g;
  $offsets

  const auto multiply = [](float (&c)[4], const uint32 (&a)[4], uint32 b0, uint32 b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.$ptx.$ptx.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  };
  const auto pair_at = [](const T* p) { return *reinterpret_cast<const uint32*>(p); };
  const auto pair_of = [](float low, float high) {
    uint32 pair;
    asm("cvt.rn.$ptx" "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
  };
  const auto exponential = [](float x) {
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504f));
    return x;
  };
  const auto in_shared = [](const T& x) { return uint32(__cvta_generic_to_shared(&x)); };
  // Rows beyond the last are zeros.
  const auto fetch = [&](auto& tile, const T* source, Index step, int columns, Index first) {
    EACH(pass, columns / 16) {
      const int j = (pass * 128 + threadIdx.x) * 8, key = j / columns, column = j % columns;
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(in_shared(tile[key][column])),
                   "l"(source + min(first + key, length - 1) * step + column), "r"(first + key < length ? 16 : 0) : "memory");
    }
  };
  const auto await_fetch = [] {
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
  };
#define LOAD_MATRICES(form, b, from) asm volatile( \
    "ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0,%1,%2,%3}, [%4];" \
    : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3]) : "r"(in_shared(from)) : "memory")

  const Index end = $causal ? min(length, top + kQueries) : length;
  if (end > 0) fetch(keys, $k + o1, $k_step, D, 0);
  uint32 q[M][D / 16][4], b[4];
  EACH(m, M) EACH(d, D / 16) EACH(j, 4)
    q[m][d][j] = pair_at($q + o0 + min(row + 16 * m + j % 2 * 8, queries - 1) * $q_step + 16 * d + j / 2 * 8 + t);
  float sums[M][E / 8][4] = {}, peak[2 * M], total[2 * M] = {};
  EACH(h, 2 * M) peak[h] = -INFINITY;

  for (Index first = 0; first < end; first += kKeys) {
    await_fetch();
    fetch(values, $v + o2, $v_step, E, first);
    float scores[M][kKeys / 8][4] = {};
    EACH(d, D / 16) EACH(n, kKeys / 16) {
      LOAD_MATRICES("", b, keys[16 * n + lane / 16 * 8 + lane % 8][16 * d + (lane & 8)]);
      EACH(m, M) EACH(j, 2) multiply(scores[m][2 * n + j], q[m][d], b[2 * j], b[2 * j + 1]);
    }
    await_fetch();
    if (first + kKeys < end) fetch(keys, $k + o1, $k_step, D, first + kKeys);

    const auto each_score = [&](auto f) {
      EACH(m, M) EACH(n, kKeys / 8) EACH(j, 4)
        f(scores[m][n][j], min(row + 16 * m + j / 2 * 8, queries - 1), first + 8 * n + t + j % 2);
    };
    if (first + kKeys <= ($causal ? min(length, top) : length)) {
      each_score([&](float& score, Index query, Index key) { score *= $scale; $mask });
    } else {
      each_score([&](float& score, Index query, Index key) {
        score *= $scale;
        if (key >= length || ($causal && key > query)) score = -INFINITY;
        else { $mask }
      });
    }
    EACH(h, 2 * M) {
      const int m = h / 2, at = h % 2 * 2;
      float raised = peak[h];
      EACH(n, kKeys / 8) EACH(j, 2) raised = fmaxf(raised, scores[m][n][at + j]);
      EACH(step, 2) raised = fmaxf(raised, __shfl_xor_sync(~0u, raised, 1 << step));
      const float shift = raised == -INFINITY ? 0 : raised, factor = exponential(peak[h] - shift);
      peak[h] = raised;
      total[h] *= factor;
      EACH(n, E / 8) EACH(j, 2) sums[m][n][at + j] *= factor;
      EACH(n, kKeys / 8) EACH(j, 2) total[h] += scores[m][n][at + j] = exponential(scores[m][n][at + j] - shift);
    }
    EACH(k, kKeys / 16) {
      uint32 weights[M][4];
      EACH(m, M) EACH(j, 4)
        weights[m][j] = pair_of(scores[m][2 * k + j / 2][j % 2 * 2], scores[m][2 * k + j / 2][j % 2 * 2 + 1]);
      EACH(n, E / 16) {
        LOAD_MATRICES(".trans", b, values[16 * k + lane % 16][16 * n + lane / 16 * 8]);
        EACH(m, M) EACH(j, 2) multiply(sums[m][2 * n + j], weights[m], b[2 * j], b[2 * j + 1]);
      }
    }
  }
  EACH(h, 2 * M) {
    EACH(step, 2) total[h] += __shfl_xor_sync(~0u, total[h], 1 << step);
    const float sum = total[h], factor = 1 / sum;
    const bool is_zeroed = length == 0 || $zeroed;
    if (row + 8 * h < queries) EACH(n, E / 8) {
      const float* pair = sums[h / 2][n] + h % 2 * 2;
      *reinterpret_cast<uint32*>($y + o3 + (row + 8 * h) * $y_step + 8 * n + t) =
          is_zeroed ? 0 : pair_of(pair[0] * factor, pair[1] * factor);
    }
  }
)";

bool accepts(const Call& call) {
  const auto fits = [](const Dim& size) {
    return size.known() && size.value() > 0 && size.value() % 16 == 0 && size.value() <= 128;
  };
  return is_half(call[0].dtype()) && fits(call[0].size(-1)) && fits(call[2].size(-1));
}

// With rows of adjacent elements that start at aligned addresses.
Operand with_aligned_rows(Lowering& lowering, const Operand& x) {
  const Layout& layout = x.layout;
  bool fits = layout.strides.back() == 1 && layout.offset % 8 == 0;
  for (int axis = 0; axis + 1 < layout.rank(); ++axis)
    fits &= layout.shape[axis] == 1 || layout.strides[axis] % 8 == 0;
  return fits ? x : lowering.row_major(x);
}

std::vector<Operand> lower(Lowering& lowering, Site& site) {
  const Shape& shape = site.results[0].shape;
  const int axis = shape.size() - 2;
  const Operand q = with_aligned_rows(lowering, site.inputs[0]),
                k = with_aligned_rows(lowering, site.inputs[1]),
                v = with_aligned_rows(lowering, site.inputs[2]);
  const int64_t queries = shape[axis], keys = k.layout.shape[k.layout.rank() - 2],
                depth = q.layout.shape.back();
  // As the queries lie, so that merging the heads again is only a view.
  const Shape order = q.layout.memory_order();
  const bool follows = order.size() == shape.size() && order.back() == axis + 1;
  const Operand out =
      lowering.temporary(follows ? Layout::dense(q.layout.dtype, shape, order) : site.results[0]);

  const auto strides_of = [&](const Operand& x, int64_t rows, int64_t columns) {
    Shape whole = shape.slice(0, axis);
    whole.append({rows, columns});
    return x.layout.broadcast_to(whole).strides;
  };
  std::vector<Shape> strides = {strides_of(q, queries, depth), strides_of(k, keys, depth),
                                strides_of(v, keys, shape.back()), out.layout.strides};
  Writer w(lowering);
  std::string mask;
  if (site.inputs.size() > 3) {
    const Operand& given = site.inputs[3];
    const Shape& own = strides.emplace_back(strides_of(given, queries, keys));
    const std::string element =
        cat(w.input(given), "[o4", own[axis] ? " + query * " + w.number(own[axis]) : "",
            " + key * ", w.number(own.back()), "]");
    mask = given.layout.dtype == DType::bool_
               ? cat("score = ", element, " ? score : ", w.real(site.attrs["fill"].real()), ";")
               : cat("score += wide(", element, ");");
  }
  const Walk heads(shape, axis_range(0, axis), strides);
  const auto rows = site.attrs["zero_rows"].as<ZeroRows>();
  const bool is_long = queries >= kLongQueries && heads.size() * queries >= kManyQueries;
  const int tiles = is_long && std::max(depth, shape.back()) <= 64 ? 2 : 1;
  w.launch(heads.size() * ceil_div(queries, 64 * tiles), 128,
           fill(kKernel, {{"type", to_string(q.layout.dtype)},
                          {"ptx", q.layout.dtype == DType::float16 ? "f16" : "bf16"},
                          {"tiles", cat(tiles)},
                          {"depth", cat(depth)},
                          {"width", cat(shape.back())},
                          {"queries", w.number(queries)},
                          {"keys", w.number(keys)},
                          {"offsets", w.offsets(heads, "head", "o")},
                          {"q", w.input(q)},
                          {"k", w.input(k)},
                          {"v", w.input(v)},
                          {"y", w.output(out)},
                          {"q_step", w.number(strides[0][axis])},
                          {"k_step", w.number(strides[1][axis])},
                          {"v_step", w.number(strides[2][axis])},
                          {"y_step", w.number(strides[3][axis])},
                          {"causal", site.attrs["causal"].flag() ? "true" : "false"},
                          {"scale", w.real(site.attrs["scale"].real())},
                          {"mask", mask},
                          {"zeroed", rows == ZeroRows::masked ? "sum == 0"
                                     : rows == ZeroRows::nan  ? "!(sum > 0)"
                                                              : "false"}}),
           2.0 * heads.size() * queries * keys * (depth + shape.back()));
  return {out};
}

const Registration registration = {{ops::attention, {.accepts = accepts, .lower = lower}}};

}  // namespace
}  // namespace alnico::cuda
