// The matrix inverse, by Gauss-Jordan elimination in double precision, as on the CPU.
#include "backends/cuda/writer.h"
#include "ir/builtin.h"
#include "ops/arithmetic.h"

namespace alnico::cuda {
namespace {

// Up to this size one block does all the work on a matrix. Beyond it, each phase is a launch.
constexpr int64_t kMostForOneBlock = 64, kElementsPerBlock = 2048;

Operands lower_inverse(Lowering& lowering, Site& site) {
  const Layout& result = site.results[0];
  const int64_t n = result.shape.back(), count = result.size() / (n * n);
  const DType wide = promote(result.dtype, DType::float64);
  const Operand work = lowering.temporary(Layout::contiguous(wide, result.shape));
  const Operand factors = lowering.temporary(Layout::contiguous(wide, {count, n})),
                rows = lowering.temporary(Layout::contiguous(DType::int64, {count, n})),
                out = lowering.temporary(result);
  const Attrs none;
  lowering.add_map({{site.inputs[0]}, {{&ops::astype, &none, wide, {0}}}}, work);

  const bool is_small = n <= kMostForOneBlock;
  const int64_t blocks = is_small ? 1 : ceil_div(n * n, kElementsPerBlock);
  Writer w(lowering, "inverse.cuh");
  const std::string phases = w.number(is_small ? 2 * n : 1);
  lowering.add(w.launch(count * blocks, Writer::kThreads,
                        call("eliminate", {},
                             {w.output(work), w.output(factors), w.output(rows), w.number(n),
                              w.number(blocks), w.round(is_small ? 1 : 2 * n), phases, w.fault()}),
                        2.0 * n * result.size()));
  Writer last(lowering, "inverse.cuh");
  lowering.add(last.for_each(
      result.size(), call("restore_columns", {},
                          {last.input(work), last.input(rows), last.number(n), last.output(out)})));
  return {out};
}

const Registration inverse_operations = {
    {ops::inv, {.accepts = is_not_half, .lower = lower_inverse}}};

}  // namespace
}  // namespace alnico::cuda
