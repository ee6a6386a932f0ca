#include "ops/scan.h"

#include <bit>

#include "backends/cuda/writer.h"

namespace alnico::cuda {
namespace {

constexpr int64_t kTermsPerLane = 8, kEnoughLines = 1 << 14;

// `lanes` threads share each of the `parts` of a line, and take `terms` adjacent terms each.
struct Sharing {
  int64_t lanes, terms, parts;
};

// A lane combines its terms, the lanes pass those totals along, and then each goes over its terms
// again. Given `carries`, a part starts from the total of those before it. With `only_totals`, it
// writes just its own total. Those are matrices of lines and parts.
void add_pass(Lowering& lowering, const Operand& x, const Operand& out, int axis,
              ops::Reduce reduce, DType total, Sharing sharing, const Operand* carries,
              bool only_totals) {
  Shape lines = x.layout.shape;
  lines[axis] = 1;
  const Walk walk(lines, axis_range(0, lines.size()),
                  {x.layout.strides, (only_totals ? x : out).layout.strides});
  const int64_t tasks = walk.size() * sharing.parts;
  Writer w(lowering);
  const std::string y = w.output(out), parts = w.number(sharing.parts);
  w.launch(
      ceil_div(tasks * sharing.lanes, Writer::kThreads), Writer::kThreads,
      fill(R"(
    using T = $total;
    __shared__ T totals[256];
    // Of equal extremes the later is kept, as on the CPU.
    const auto joined = [](T b, T a) -> T { return $combine; };
    const int lanes = $lanes, lane = threadIdx.x & (lanes - 1);
    const Count task = i / lanes, part = task % Count($parts);
    const Index first = (part * lanes + lane) * $terms;
    const Index end = task < $tasks ? min(first + $terms, $length) : 0;
    $offsets
    const auto term = [&](Index k) { return convert<T>($x[o0 + k * $step]); };

    T sum = {};
    if (lanes > 1) {
      for (Index k = first; k < end; ++k) sum = k == first ? term(k) : joined(sum, term(k));
      for (int gap = 1; totals[threadIdx.x] = sum, __syncthreads(), gap < lanes; gap *= 2) {
        if (lane >= gap) sum = joined(totals[threadIdx.x - gap], sum);
        __syncthreads();
      }
    }
    if (first >= end) return;
    $finish
  )",
           {{"total", to_string(total)},
            {"combine", combination(reduce)},
            {"lanes", w.number(sharing.lanes)},
            {"parts", parts},
            {"terms", w.number(sharing.terms)},
            {"tasks", w.number(tasks)},
            {"length", w.number(x.layout.shape[axis])},
            {"offsets", w.offsets(walk, cat("task / Count(", parts, ")"), "o")},
            {"x", w.input(x)},
            {"step", w.number(x.layout.strides[axis])},
            {"finish", only_totals
                           ? cat("if (lane == lanes - 1 || end == ", w.number(x.layout.shape[axis]),
                                 ") ", y, "[task] = sum;")
                           : fill(R"(
    if (lane > 0) sum = totals[threadIdx.x - 1];
    if (part > 0) sum = lane > 0 ? joined($carry, sum) : $carry;
    for (Index k = first; k < end; ++k) {
      sum = k == 0 ? term(k) : joined(sum, term(k));
      $y[o1 + k * $step] = convert<$type>(sum);
    })",
                                  {{"carry", carries ? w.input(*carries) + "[task - 1]" : "sum"},
                                   {"y", y},
                                   {"step", w.number(out.layout.strides[axis])},
                                   {"type", to_string(out.layout.dtype)}})}}));
}

Operand add_scan(Lowering& lowering, const Operand& x, int axis, ops::Reduce reduce) {
  const DType dtype = x.layout.dtype;
  const int64_t length = x.layout.shape[axis], lines = x.layout.size() / length;
  const bool is_inexact = is_kind(dtype, kInexact);
  // Floats add up in double precision, as on the CPU.
  const DType total =
      reduce == ops::Reduce::sum && is_inexact ? promote(dtype, DType::float64) : dtype;
  Sharing sharing{1, length, 1};
  // Regrouping a product could make it overflow.
  if ((lines < kEnoughLines || x.layout.strides[axis] == 1) &&
      !(reduce == ops::Reduce::prod && is_inexact)) {
    const int64_t runs = ceil_div(length, kTermsPerLane);
    const int64_t lanes = std::min<int64_t>(std::bit_ceil<uint64_t>(runs), Writer::kThreads);
    sharing = {lanes, kTermsPerLane, ceil_div(runs, lanes)};
  }
  std::optional<Operand> carries;
  if (sharing.parts > 1) {
    const Operand totals = lowering.temporary(Layout::contiguous(total, {lines, sharing.parts}));
    add_pass(lowering, x, totals, axis, reduce, total, sharing, nullptr, true);
    carries = add_scan(lowering, totals, 1, reduce);
  }
  const Operand out = lowering.temporary(Layout::contiguous(dtype, x.layout.shape));
  add_pass(lowering, x, out, axis, reduce, total, sharing, carries ? &*carries : nullptr, false);
  return out;
}

std::vector<Operand> lower(Lowering& lowering, Site& site) {
  return {add_scan(lowering, site.inputs[0], site.attrs["axis"].integer(),
                   site.attrs["reduce"].as<ops::Reduce>())};
}

const Registration registration = {{ops::scan, {.accepts = is_not_half, .lower = lower}}};

}  // namespace
}  // namespace alnico::cuda
