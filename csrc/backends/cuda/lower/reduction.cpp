#include "ops/reduction.h"

#include "backends/cuda/schedule.h"

namespace alnico::cuda {
namespace {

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

std::string identity(ops::Reduce reduce, DType dtype) {
  return cat(combiner(reduce), "::identity<", dtype, ">()");
}

// The columns take the axis that is innermost in memory, and all others of its kind.
Operand add_reduction(Lowering& lowering, Loop loop, int term, ops::Reduce reduce,
                      const Shape& axes, const Shape& order) {
  Shape kept, reduced, kept_shape = loop.shape;
  bool reduces_rows = true;
  for (int64_t axis : order) {
    (axes.contains(axis) ? reduced : kept).push_back(axis);
    if (loop.shape[axis] > 1) reduces_rows = axes.contains(axis);
    if (axes.contains(axis)) kept_shape[axis] = 1;
  }
  const DType dtype = loop.registers[term].dtype;
  const Operand out = lowering.temporary(Layout::dense(dtype, kept_shape, order));
  if (loop.size() == 0) {
    Loop fill(kept_shape);
    const int nothing = fill.compute(dtype, identity(reduce, dtype), {});
    lowering.add(map_step(std::move(fill), nothing, out));
    return out;
  }

  using enum Loop::Register::Kind;
  loop.store(loop.add({reduces_rows ? row_total : column_total, dtype, combiner(reduce), {term}}),
             out);
  const Shape& inner = reduces_rows ? reduced : kept;
  Shape nesting = reduces_rows ? kept : reduced;
  nesting.append(inner);
  loop.columns = element_count(select(loop.shape, inner));
  loop.arrange(nesting);
  lowering.add(loop_step(std::move(loop)));
  return out;
}

}  // namespace alnico::cuda
