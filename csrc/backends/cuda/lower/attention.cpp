// Attention in half types, on the tensor cores, without storing the scores. The lengths are
// arguments, so a new one costs no compilation.
#include "ops/attention.h"

#include "backends/cuda/writer.h"

namespace alnico::cuda {
namespace {

// With this many queries, a warp takes two tiles of them, which halves its reading of the keys.
constexpr int64_t kLongQueries = 512, kManyQueries = 1 << 15;

constexpr int kThreads = 128, kQueriesPerTile = 64;  // As in kernels/attention.cuh.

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

Operands lower(Lowering& lowering, Site& site) {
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
  Writer w(lowering, "attention.cuh");
  std::string masked = "score";
  if (site.inputs.size() > 3) {
    const Operand& given = site.inputs[3];
    const Shape& own = strides.emplace_back(strides_of(given, queries, keys));
    const std::string element =
        cat(w.input(given), "[at[4]", own[axis] ? " + query * " + w.number(own[axis]) : "",
            " + key * ", w.number(own.back()), "]");
    masked = given.layout.dtype == DType::bool_
                 ? cat(element, " ? score : ", w.real(site.attrs["fill"].real()))
                 : cat("score + wide(", element, ")");
  }
  const Walk heads(shape, axis_range(0, axis), strides);
  const bool is_long = queries >= kLongQueries && heads.size() * queries >= kManyQueries;
  const int tiles = is_long && std::max(depth, shape.back()) <= 64 ? 2 : 1;
  const auto rows_of = [&](const std::string& pointer, int operand) {
    return cat("line(", pointer, ", ", w.number(strides[operand][axis]), ")");
  };
  const std::string length = w.number(keys);
  const std::string reach = site.attrs["causal"].flag() ? cat("Causal{0, ", w.number(queries), "}")
                                                        : cat("Unrestricted{", length, "}");
  lowering.add(w.launch(
      heads.size() * ceil_div(queries, kQueriesPerTile * tiles), kThreads,
      call(
          "attention",
          {cat(depth), cat(shape.back()), cat(tiles),
           cat("ZeroRows::", site.attrs["zero_rows"].enumeration().name)},
          {rows_of(w.input(q), 0), rows_of(w.input(k), 1), rows_of(w.input(v), 2),
           rows_of(w.output(out), 3), w.number(queries), length, w.real(site.attrs["scale"].real()),
           w.locator(heads), cat("[&](auto) { return ", reach, "; }"),
           cat("[&](float score, auto at, Index query, Index key) { return ", masked, "; }")}),
      2.0 * heads.size() * queries * keys * (depth + shape.back())));
  return {out};
}

const Registration registration = {{ops::attention, {.accepts = accepts, .lower = lower}}};

}  // namespace
}  // namespace alnico::cuda
