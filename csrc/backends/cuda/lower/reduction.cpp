#include "ops/reduction.h"

#include <bit>

#include "backends/cuda/writer.h"

namespace alnico::cuda {
namespace {

// A thread adds at most this many terms in a row, which keeps long sums accurate.
constexpr int64_t kMostTerms = 128, kFewestTerms = 8;
constexpr int64_t kEnoughThreads = 1 << 17;

// Half types are declined, and so are reduced in float32.
Rule reduction(ops::Reduce reduce, const char* identity) {
  return {.accepts = is_not_half, .combine = combination(reduce), .identity = identity};
}

const Registration registration = {
    {ops::sum, reduction(ops::Reduce::sum, "0")},
    {ops::prod, reduction(ops::Reduce::prod, "1")},
    {ops::max, reduction(ops::Reduce::max, "lowest<T>()")},
    {ops::min, reduction(ops::Reduce::min, "highest<T>()")},
};

}  // namespace

const char* combination(ops::Reduce reduce) {
  return reduce == ops::Reduce::sum    ? "wrapping(a) + wrapping(b)"
         : reduce == ops::Reduce::prod ? "wrapping(a) * wrapping(b)"
         : reduce == ops::Reduce::max  ? "larger(a, b)"
         : reduce == ops::Reduce::min  ? "smaller(a, b)"
                                       : "b";
}

// Some lanes of a block share each result. If that leaves them too many terms, or the GPU too few
// threads, the terms are cut into parts, whose results are reduced in the same way.
Operand add_reduction(Lowering& lowering, const Rule& rule, const Chain& chain, const Shape& shape,
                      const Shape& axes, const Shape& result) {
  const Shape order = leading_order(chain.inputs, shape, &Operand::layout);
  Shape kept, reduced, kept_shape = shape;
  bool is_inner = false;  // Whether a reduced axis is innermost in memory.
  for (int64_t axis : order) {
    (axes.contains(axis) ? reduced : kept).push_back(axis);
    if (shape[axis] > 1) is_inner = axes.contains(axis);
    if (axes.contains(axis)) kept_shape[axis] = 1;
  }
  const Layout whole = Layout::dense(chain.dtype(), kept_shape, order);
  const int64_t count = whole.size(), length = element_count(select(shape, axes));
  const int64_t lanes =
      std::min<int64_t>(std::bit_ceil<uint64_t>(ceil_div(length, is_inner ? 2 : kFewestTerms)),
                        is_inner || count < 32 ? Writer::kThreads : Writer::kThreads / 32);
  const int64_t terms = std::clamp(length * count / kEnoughThreads, kFewestTerms, kMostTerms);
  const int64_t parts = length <= 4 * kFewestTerms * lanes ? 1 : ceil_div(length, terms * lanes);
  const Operand out =
      lowering.temporary(parts > 1 ? Layout::contiguous(whole.dtype, {parts, count}) : whole);

  std::vector<Shape> strides;
  std::vector<std::string> at;
  for (const Operand& input : chain.inputs) {
    at.push_back(cat("o", at.size(), " + t", at.size()));
    strides.push_back(input.layout.broadcast_to(shape).strides);
  }
  Writer w(lowering);
  const auto [loads, element] = w.evaluate(chain, at, std::vector(at.size(), false), 1);
  w.launch(
      ceil_div(parts * count * lanes, Writer::kThreads), Writer::kThreads,
      fill(R"(
    using T = $type;
    __shared__ T totals[256];
    const int lanes = $lanes, group = 256 / lanes;
    const int lane = $is_inner ? threadIdx.x % lanes : threadIdx.x / group;
    const Count task = blockIdx.x * Count(group) + ($is_inner ? threadIdx.x / lanes : threadIdx.x % group);
    T a = $identity;
    if (task < $tasks) {
      const Count part = task / Count($count), end = min((part + 1) * $share, Count($length));
      $kept
      for (Count term = part * $share + lane; term < end; term += lanes) {
        $reduced $loads $element
        const T b = r;
        a = $combine;
      }
    }
    for (int half = lanes / 2; half > 0; half /= 2) {
      if (lane >= half && lane < 2 * half) totals[threadIdx.x] = a;
      __syncthreads();
      if (lane < half) {
        const T b = totals[threadIdx.x + half * ($is_inner ? 1 : group)];
        a = $combine;
      }
    }
    if (lane == 0 && task < $tasks) $y[task] = a;
  )",
           {{"type", to_string(whole.dtype)},
            {"lanes", w.number(lanes)},
            {"is_inner", is_inner ? "true" : "false"},
            {"identity", rule.identity},
            {"combine", rule.combine},
            {"tasks", w.number(parts * count)},
            {"count", w.number(count)},
            {"share", w.number(ceil_div(length, parts))},
            {"length", w.number(length)},
            {"kept", w.offsets({shape, kept, strides}, "task - part * " + w.number(count), "o")},
            {"reduced", w.offsets({shape, reduced, strides}, "term", "t")},
            {"loads", loads},
            {"element", element},
            {"y", w.output(out)}}));

  const int buffer =
      parts > 1 ? add_reduction(lowering, rule, {{out}}, {parts, count}, {0}, {count}).buffer
                : out.buffer;
  return {*whole.reshaped(result), buffer};
}

}  // namespace alnico::cuda
