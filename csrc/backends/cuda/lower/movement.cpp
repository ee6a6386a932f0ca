// Operations that move or make elements without looking at them.
#include "backends/cuda/writer.h"
#include "core/philox.h"
#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/indexing.h"
#include "ops/random.h"
#include "ops/resampling.h"
#include "ops/shape.h"

namespace alnico::cuda {
namespace {

Operands lower_copy(Lowering& lowering, Site& site) {
  return {lowering.copied(site.inputs[0], site.results[0])};
}

Operands lower_bitcast(Lowering& lowering, Site& site) {
  return {lowering.row_major_copy(site.inputs[0]).with(site.results[0])};
}

// A result that lies as its largest part does, unless it has a destination.
Operand like_largest(Lowering& lowering, const Site& site) {
  if (site.destination) return *site.destination;
  const Shape order = largest(site.inputs, &Operand::layout).memory_order();
  return lowering.temporary(Layout::dense(site.results[0].dtype, site.results[0].shape, order));
}

Operands lower_concat(Lowering& lowering, Site& site) {
  const Operand out = like_largest(lowering, site);
  const int axis = site.attrs["axis"].integer();
  int64_t start = 0;
  for (const Operand& part : site.inputs) {
    lowering.add_copy(out.with(out.layout.sliced(axis, start, part.layout.shape[axis])), part);
    start += part.layout.shape[axis];
  }
  return {out};
}

Operands lower_interleave(Lowering& lowering, Site& site) {
  const Operand out = like_largest(lowering, site);
  const Shape starts = site.attrs["starts"].integers(), steps = site.attrs["steps"].integers();
  int64_t gaps = out.layout.size();  // The parts never overlap.
  for (const Operand& part : site.inputs) gaps -= part.layout.size();
  if (gaps > 0) lowering.add_copy(out, lowering.zeros(out.layout.dtype, out.layout.shape));
  for (size_t i = 0; i < site.inputs.size(); ++i) {
    const Operand& part = site.inputs[i];
    if (part.layout.size() > 0)
      lowering.add_copy(out.with(interleaved_part(out.layout, part.layout.shape, i, starts, steps)),
                        part);
  }
  return {out};
}

Operands lower_slice_scatter(Lowering& lowering, Site& site) {
  const Operand out = lowering.copied(site.inputs[0], site.results[0]), &values = site.inputs[1];
  const Operand part = out.with(*ops::slice.view(out.layout, site.attrs, values.layout.shape));
  if (part.layout.size() == 0) return {out};
  Step write = map_step(lowering, {{values}}, part);
  if (lowering.needs_undo(out))
    write.undo =
        std::make_shared<Step>(map_step(lowering, {{lowering.row_major_copy(part)}}, part));
  lowering.add(std::move(write));
  return {out};
}

// One copy, in which each axis is followed by another for the repeats.
Operands lower_upsample(Lowering& lowering, Site& site) {
  const Operand out = like_largest(lowering, site);
  const Shape factors = site.attrs["factors"].integers();
  Operand source = site.inputs[0], target = out;
  for (int axis = factors.size(); axis-- > 0;) {
    source.layout.shape.insert(axis + 1, factors[axis]);
    source.layout.strides.insert(axis + 1, 0);
    split_axis(target, axis, factors[axis]);
  }
  lowering.add_copy(target, source);
  return {out};
}

Operands lower_pad(Lowering& lowering, Site& site) {
  const Operand& x = site.inputs[0];
  return {add_padded(lowering, x, site.inputs[1], site.attrs["before"].integers(),
                     site.attrs["after"].integers(), x.layout.memory_order())};
}

bool accepts_pad(const Call& call) { return !call[0].shape().contains(0); }

Operands lower_iota(Lowering& lowering, Site& site) {
  const Operand out = lowering.temporary(site.results[0]);
  Loop loop(out.layout.shape);
  const int result = loop.compute(out.layout.dtype, "a", {loop.position(0)});
  lowering.add(map_step(std::move(loop), result, out));
  return {out};
}

Operands lower_random_bits(Lowering& lowering, Site& site) {
  const Operand state = lowering.row_major(site.inputs[0]);
  const Operand out = lowering.temporary(site.results[0]),
                next = lowering.temporary(site.results[1]);
  Writer w(lowering, "random.cuh");
  lowering.add(w.for_each(
      ceil_div(out.layout.size(), 4) + 1,
      call("random_bits",
           {cat(kPhiloxRounds), cat(kPhiloxFactors[0], "u"), cat(kPhiloxFactors[1], "u"),
            cat(kPhiloxKeySteps[0], "u"), cat(kPhiloxKeySteps[1], "u")},
           {w.input(state), w.output(out), w.count(out.layout.size()), w.output(next)})));
  return {out, next};
}

const Registration movement_operations = {
    {ops::copy, {.lower = lower_copy}},
    {ops::bitcast, {.lower = lower_bitcast}},
    {ops::concat, {.lower = lower_concat}},
    {ops::interleave, {.lower = lower_interleave}},
    {ops::slice_scatter, {.lower = lower_slice_scatter}},
    {ops::upsample, {.lower = lower_upsample}},
    {ops::pad, {.accepts = accepts_pad, .lower = lower_pad}},
    {ops::iota, {.lower = lower_iota}},
    {ops::random_bits, {.lower = lower_random_bits}},
};

}  // namespace

// One loop, in which a position outside x reads its first element and drops that.
Operand add_padded(Lowering& lowering, const Operand& x, const Operand& fill, const Shape& before,
                   const Shape& after, const Shape& order) {
  Shape shape = x.layout.shape, strides = x.layout.strides;
  for (int axis = 0; axis < shape.size(); ++axis) shape[axis] += before[axis] + after[axis];
  Loop loop(shape);
  int is_inside = loop.compute(DType::bool_, "true", {}),
      offset = loop.compute(DType::int64, "0", {});
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == x.layout.shape[axis]) continue;
    const int at = loop.compute(DType::int64, "Index(a) - Index(b)",
                                {loop.position(axis), loop.integer(before[axis])});
    is_inside = loop.compute(DType::bool_, "a && Count(b) < Count(c)",
                             {is_inside, at, loop.integer(x.layout.shape[axis])});
    offset = loop.compute(DType::int64, "Index(a) + Index(b) * Index(c)",
                          {offset, at, loop.integer(std::exchange(strides[axis], 0))});
  }
  const DType dtype = x.layout.dtype;
  const int element =
      loop.add({.kind = Loop::Register::Kind::lookup,
                .dtype = dtype,
                .operands = {loop.compute(DType::int64, "a ? b : 0", {is_inside, offset})},
                .access = {x, strides},
                .bits = 1});
  const int result = loop.compute(dtype, "a ? stored_b : stored_c",
                                  {is_inside, element, add_operand(lowering, loop, fill)});
  const Operand whole = lowering.temporary(Layout::dense(dtype, shape, order));
  lowering.add(map_step(std::move(loop), result, whole));
  return whole;
}

}  // namespace alnico::cuda
