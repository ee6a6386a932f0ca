// Operations that repeat each position as often as data say. Given where each run of repeats ends,
// every element of the result finds its own by binary search.
#include "backends/cuda/writer.h"
#include "core/device_memory.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/reduction.h"
#include "ops/scan.h"
#include "ops/shape.h"
#include "ops/sparse.h"

namespace alnico::cuda {
namespace {

// Row i of the result is the first position, in row-major order, at which `ends` exceeds i.
Operand add_search(Lowering& lowering, const Operand& given, const Layout& result) {
  const Operand ends = lowering.row_major(given), out = lowering.temporary(result);
  const Shape& shape = ends.layout.shape;
  Writer w(lowering, "indexing.cuh");
  std::vector<std::string> lengths;
  for (int64_t length : shape) lengths.push_back(w.number(length));
  lowering.add(w.for_each(result.shape[0], cat("const Index shape[] = {", join(lengths), "};\n",
                                               call("locate_run", {},
                                                    {w.input(ends), w.number(ends.layout.size()),
                                                     "shape", w.output(out)}))));
  return out;
}

Operands lower_ends(Lowering& lowering, Site& site) {
  return {add_search(lowering, site.inputs[0], site.results[0])};
}

int64_t integer(const Value& x) { return *to_host(x.tensor()).data<int64_t>(); }

// Replaces the operand, which holds counts, with their running totals, and gives the last of those.
int64_t accumulate(Call& call) {
  if (call[0].tensor().size() == 0) return 0;
  const Value ends = ops::scan({ops::flatten(cast(call[0], DType::int64))},
                               {{"axis", 0}, {"reduce", ops::Reduce::sum}});
  call.inputs[0] = ops::reshape({ends}, {{"shape", call[0].shape()}});
  return integer(ops::pick({ends}, {{"axis", 0}, {"index", -1}}));
}

Shape measure_argwhere(Call& call) { return {accumulate(call), call[0].rank()}; }

Shape measure_repeats(Call& call) {
  if (call[0].tensor().size() == 0) return {0};
  if (const int64_t least = integer(ops::min({call[0]})); least < 0)
    fail(ErrorKind::value, "counts must not be negative, got ", least);
  const int64_t total = accumulate(call);
  if (integer(ops::min({call[0]})) < 0) fail(ErrorKind::value, "the sum of the counts overflows");
  return {total};
}

Operands lower_offsets(Lowering& lowering, Site& site) {
  Operand offsets = lowering.row_major(site.inputs[0]);
  const int64_t rows = offsets.layout.size() - 1;
  Writer w(lowering, "indexing.cuh");
  lowering.add(w.for_each(rows + 1, call("check_offsets", {},
                                         {w.input(offsets), w.number(rows),
                                          w.number(site.results[0].size()), w.fault()})));
  offsets.layout = offsets.layout.sliced(0, 1, rows);
  return {add_search(lowering, offsets, site.results[0])};
}

// With no rows or no entries there is no work, and the CPU checks the offsets.
bool accepts_offsets(const Call& call) {
  return !surely_less(call[0].size(0), 2) && call.attr("count").dim() != 0;
}

const Registration positions_operations = {
    {ops::argwhere, {.lower = lower_ends, .measure = measure_argwhere}},
    {ops::repeat_positions, {.lower = lower_ends, .measure = measure_repeats}},
    {ops::expand_offsets, {.accepts = accepts_offsets, .lower = lower_offsets}},
};

}  // namespace
}  // namespace alnico::cuda
