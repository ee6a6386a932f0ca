#include "ops/reduction.h"

#include <bit>

#include "backends/cuda/writer.h"

namespace alnico::cuda {
namespace {

// A thread adds at most this many terms in a row, which keeps long sums accurate.
constexpr int64_t kMostTerms = 128, kFewestTerms = 8;
constexpr int64_t kEnoughThreads = 1 << 17;

// Half types are declined, and so are reduced in float32.
const Registration reduction_operations = {
    {ops::sum, {.accepts = is_not_half, .reduce = ops::Reduce::sum}},
    {ops::prod, {.accepts = is_not_half, .reduce = ops::Reduce::prod}},
    {ops::max, {.accepts = is_not_half, .reduce = ops::Reduce::max}},
    {ops::min, {.accepts = is_not_half, .reduce = ops::Reduce::min}},
};

}  // namespace

const char* combiner(ops::Reduce reduce) {
  switch (reduce) {
    case ops::Reduce::sum: return "Sum";
    case ops::Reduce::prod: return "Product";
    case ops::Reduce::min: return "Minimum";
    case ops::Reduce::max: return "Maximum";
    default: return "Replace";
  }
}

// Some lanes of a block share each result. If that leaves them too many terms, or the GPU too few
// threads, the terms are cut into parts, whose results are reduced in the same way.
Operand add_reduction(Lowering& lowering, ops::Reduce reduce, const Chain& chain,
                      const Shape& shape, const Shape& axes, const Shape& result) {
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
    at.push_back(cat("own[", at.size(), "] + at[", at.size(), "]"));
    strides.push_back(input.layout.broadcast_to(shape).strides);
  }
  Writer w(lowering, "reduce.cuh");
  const auto [loads, element] = w.evaluate(chain, at, std::vector(at.size(), false), 1);
  const std::string locate_result = w.locator({shape, kept, strides}),
                    locate_term = w.locator({shape, reduced, strides});
  const std::string terms_of = cat("[&](Count result) {\nreturn [&, own = ", locate_result,
                                   "(result)](Count term) {\nconst auto at = ", locate_term,
                                   "(term);\n", loads, element, "return r;\n};\n}");
  lowering.add(w.launch(ceil_div(parts * count * lanes, Writer::kThreads), Writer::kThreads,
                        call("reduce", {combiner(reduce), boolean(is_inner)},
                             {w.output(out), w.count(count), w.count(length), w.count(parts),
                              w.count(ceil_div(length, parts)), w.number(lanes), terms_of})));

  const int buffer =
      parts > 1 ? add_reduction(lowering, reduce, {{out}}, {parts, count}, {0}, {count}).buffer
                : out.buffer;
  return {*whole.reshaped(result), buffer};
}

}  // namespace alnico::cuda
