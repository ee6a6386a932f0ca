// Attention in half types, on the tensor cores, without storing the scores. The lengths are
// arguments, so a new one costs no compilation.
#include "ops/attention.h"

#include "backends/cuda/writer.h"

namespace alnico::cuda {
namespace {

constexpr int kQueries = 64;

// A block takes 64 queries, 16 for each warp, against 64 keys at a time, and rescales its sums
// whenever a row's peak rises. In the operands of a 16x8x16 product, a lane holds the rows `g` and
// `g + 8`, and in each group of 8 columns the pair at `t`.
constexpr const char* kKernel = R"(
  using T = $type;
  constexpr int D = $depth, E = $width, kKeys = 64;
  __shared__ alignas(16) T keys[kKeys][D + 8], values[kKeys][E + 8];
  const int lane = threadIdx.x % 32, g = lane / 4, t = lane % 4 * 2;
  const Index queries = $queries, length = $keys;
  const Count blocks = (queries + 63) / 64, head = blockIdx.x / blocks;
  const Index top = (blockIdx.x - head * blocks) * 64, row = top + threadIdx.x / 32 * 16 + g;
  $offsets

  const auto multiply = [](float (&c)[4], const uint32 (&a)[4], uint32 b0, uint32 b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.$ptx.$ptx.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  };
  const auto pair_at = [](const T* p) { return *reinterpret_cast<const uint32*>(p); };
  const auto pair_of = [](float a, float b) { return convert<T>(a).bits | uint32(convert<T>(b).bits) << 16; };
  const auto stage = [&](auto& tile, const T* source, Index step, int columns, Index first) {
    for (int j = threadIdx.x * 8; j < kKeys * columns; j += 128 * 8) {
      const int key = j / columns, column = j % columns;
      store(&tile[key][column], first + key < length ? load<8>(source + (first + key) * step + column) : Pack<T, 8>{});
    }
  };

  uint32 q[D / 16][4];
  EACH(d, D / 16) EACH(j, 4)
    q[d][j] = pair_at($q + o0 + min(row + j % 2 * 8, queries - 1) * $q_step + 16 * d + j / 2 * 8 + t);
  float sums[E / 8][4] = {}, peak[2] = {-INFINITY, -INFINITY}, total[2] = {};

  const Index end = $causal ? min(length, top + 64) : length;
  for (Index first = 0; first < end; first += kKeys) {
    __syncthreads();
    stage(keys, $k + o1, $k_step, D, first);
    stage(values, $v + o2, $v_step, E, first);
    __syncthreads();

    float scores[kKeys / 8][4] = {}, raised[2] = {peak[0], peak[1]}, shift[2];
    EACH(n, kKeys / 8) EACH(d, D / 16)
      multiply(scores[n], q[d], pair_at(&keys[8 * n + g][16 * d + t]), pair_at(&keys[8 * n + g][16 * d + 8 + t]));
    EACH(n, kKeys / 8) EACH(j, 4) {
      const Index query = min(row + j / 2 * 8, queries - 1), key = first + 8 * n + t + j % 2;
      float& score = scores[n][j];
      score *= $scale;
      if (key >= length || ($causal && key > query)) score = -INFINITY;
      else { $mask }
      raised[j / 2] = fmaxf(raised[j / 2], score);
    }
    EACH(h, 2) {
      EACH(step, 2) raised[h] = fmaxf(raised[h], __shfl_xor_sync(~0u, raised[h], 1 << step));
      shift[h] = raised[h] == -INFINITY ? 0 : raised[h];
      const float factor = __expf(peak[h] - shift[h]);
      peak[h] = raised[h];
      total[h] *= factor;
      EACH(n, E / 8) sums[n][2 * h] *= factor, sums[n][2 * h + 1] *= factor;
    }
    EACH(n, kKeys / 8) EACH(j, 4) total[j / 2] += scores[n][j] = __expf(scores[n][j] - shift[j / 2]);
    EACH(m, kKeys / 16) {
      uint32 weights[4], b0, b1;
      EACH(j, 4) weights[j] = pair_of(scores[2 * m + j / 2][j % 2 * 2], scores[2 * m + j / 2][j % 2 * 2 + 1]);
      EACH(n, E / 8) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];" : "=r"(b0), "=r"(b1)
                     : "r"(uint32(__cvta_generic_to_shared(&values[16 * m + lane % 16][8 * n]))) : "memory");
        multiply(sums[n], weights, b0, b1);
      }
    }
  }
  EACH(h, 2) {
    EACH(step, 2) total[h] += __shfl_xor_sync(~0u, total[h], 1 << step);
    const float sum = total[h], factor = 1 / sum;
    const bool is_zeroed = length == 0 || $zeroed;
    if (row + 8 * h < queries) EACH(n, E / 8)
      *reinterpret_cast<uint32*>($y + o3 + (row + 8 * h) * $y_step + 8 * n + t) =
          is_zeroed ? 0 : pair_of(sums[n][2 * h] * factor, sums[n][2 * h + 1] * factor);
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
  const std::string& rows = site.attrs["zero_rows"].text();
  w.launch(heads.size() * ceil_div(queries, kQueries), 128,
           fill(kKernel, {{"type", to_string(q.layout.dtype)},
                          {"ptx", q.layout.dtype == DType::float16 ? "f16" : "bf16"},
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
                          {"zeroed", rows == "masked" ? "sum == 0"
                                     : rows == "nan"  ? "!(sum > 0)"
                                                      : "false"}}),
           2.0 * heads.size() * queries * keys * (depth + shape.back()));
  return {out};
}

const Registration registration = {{ops::attention, {.accepts = accepts, .lower = lower}}};

}  // namespace
}  // namespace alnico::cuda
