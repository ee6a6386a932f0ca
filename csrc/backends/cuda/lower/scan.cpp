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

// Given `carries`, a part starts from the total of those before it. With `only_totals`, it writes
// just its own total. Those are matrices of lines and parts.
void add_pass(Lowering& lowering, const Operand& x, const Operand& out, int axis,
              ops::Reduce reduce, DType total, Sharing sharing, const Operand* carries,
              bool only_totals) {
  Shape lines = x.layout.shape;
  lines[axis] = 1;
  const Walk walk(lines, axis_range(0, lines.size()),
                  {x.layout.strides, (only_totals ? x : out).layout.strides});
  const int64_t tasks = walk.size() * sharing.parts;
  Writer w(lowering, "scan.cuh");
  const std::string terms = w.input(x, axis), locate = w.locator(walk);
  const std::string shape =
      braced({w.count(tasks), w.count(sharing.parts), cat("int(", w.number(sharing.lanes), ")"),
              w.number(sharing.terms), w.number(x.layout.shape[axis])});
  const Texts types = {combiner(reduce), to_string(total)};
  const std::string body = only_totals
                               ? call("scan_totals", types, {terms, w.output(out), shape, locate})
                               : call("scan", types,
                                      {terms, w.output(out, axis),
                                       carries ? w.input(*carries) : "nullptr", shape, locate});
  lowering.add(w.launch(ceil_div(tasks * sharing.lanes, Writer::kThreads), Writer::kThreads, body));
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

Operands lower_scan(Lowering& lowering, Site& site) {
  return {add_scan(lowering, site.inputs[0], site.attrs["axis"].integer(),
                   site.attrs["reduce"].as<ops::Reduce>())};
}

const Registration scan_operations = {{ops::scan, {.accepts = is_not_half, .lower = lower_scan}}};

}  // namespace
}  // namespace alnico::cuda
