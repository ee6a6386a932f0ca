// Operations that move, make or pick elements without looking at them.
#include <bit>

#include "backends/cuda/writer.h"
#include "core/philox.h"
#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/indexing.h"
#include "ops/random.h"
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
  lowering.add_copy(out, lowering.zeros(out.layout.dtype, out.layout.shape));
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

Operands lower_iota(Lowering& lowering, Site& site) {
  const Operand out = lowering.temporary(site.results[0]);
  Writer w(lowering);
  lowering.add(w.for_each(out.layout.size(), cat(w.output(out), "[i] = i;")));
  return {out};
}

// `indices` has the result's shape, and so has `strides`, which are those of x apart from the axis.
Operands gather(Lowering& lowering, const Site& site, const Shape& strides,
                const Operand& indices) {
  const Operand &x = site.inputs[0], out = lowering.temporary(site.results[0]);
  const int axis = site.attrs["axis"].integer();
  const Walk walk(out.layout.shape, axis_range(0, out.layout.rank()),
                  {strides, indices.layout.strides});
  Writer w(lowering, "indexing.cuh");
  lowering.add(
      w.for_each(walk.size(), call("gather", {},
                                   {w.input(x, axis), w.number(x.layout.shape[axis]),
                                    w.input(indices), w.output(out), w.locator(walk), w.fault()})));
  return {out};
}

Operands lower_take_along_axis(Lowering& lowering, Site& site) {
  Shape strides = site.inputs[0].layout.strides;
  strides[site.attrs["axis"].integer()] = 0;
  return gather(lowering, site, strides, site.inputs[1]);
}

Operands lower_take(Lowering& lowering, Site& site) {
  const Layout &x = site.inputs[0].layout, &indices = site.inputs[1].layout;
  const int axis = site.attrs["axis"].integer();
  Shape strides = x.strides.slice(0, axis), repeated(axis, 0);
  strides.resize(axis + indices.rank(), 0);
  strides.append(x.strides.slice(axis + 1, x.rank()));
  repeated.append(indices.strides);
  repeated.resize(strides.size(), 0);
  return gather(
      lowering, site, strides,
      site.inputs[1].with({indices.dtype, site.results[0].shape, repeated, indices.offset}));
}

Operands lower_wrap_indices(Lowering& lowering, Site& site) {
  const Operand indices = lowering.row_major(site.inputs[0]),
                out = lowering.temporary(site.results[0]);
  Writer w(lowering, "indexing.cuh");
  lowering.add(w.for_each(
      out.layout.size(),
      call("wrap_indices", {},
           {w.input(indices), w.number(site.attrs["size"].integer()), w.output(out), w.fault()})));
  return {out};
}

Operands lower_scatter(Lowering& lowering, Site& site) {
  constexpr int64_t kEnoughThreads = 1 << 15;
  const Operand out = lowering.copied(site.inputs[0], site.results[0]);
  const Operand &indices = site.inputs[1], &values = site.inputs[2];
  if (indices.layout.size() == 0) return {out};
  const bool saves = lowering.needs_undo(out);
  const Operand saved =
      saves ? lowering.temporary(Layout::contiguous(out.layout.dtype, indices.layout.shape))
            : values;
  const int axis = site.attrs["axis"].integer();
  Shape lines = indices.layout.shape;
  const int64_t length = std::exchange(lines[axis], 1), size = out.layout.shape[axis];
  const Walk walk(
      lines, axis_range(0, lines.size()),
      {out.layout.strides, indices.layout.strides, values.layout.strides, saved.layout.strides});
  const int64_t shares = std::bit_floor<uint64_t>(
      std::clamp<int64_t>(kEnoughThreads / walk.size(), 1, std::min(length, size)));
  const auto scatter_shape = [&](Writer& w) {
    return braced({w.count(walk.size()), w.number(length), w.number(size), w.number(shares)});
  };

  Writer w(lowering, "indexing.cuh");
  Step write = w.for_each(
      walk.size() * shares,
      call("scatter", {combiner(site.attrs["reduce"].as<ops::Reduce>())},
           {w.output(out, axis), w.input(indices, axis), w.input(values, axis),
            saves ? w.output(saved, axis) : "{}", scatter_shape(w), w.locator(walk), w.fault()}));
  if (saves) {
    Writer back(lowering, "indexing.cuh");
    write.undo = std::make_shared<Step>(
        back.for_each(walk.size() * shares,
                      call("undo_scatter", {},
                           {back.output(out, axis), back.input(indices, axis),
                            back.input(saved, axis), scatter_shape(back), back.locator(walk)})));
  }
  lowering.add(std::move(write));
  return {out};
}

bool can_scatter(const Call& call) {
  return call.attr("reduce").as<ops::Reduce>() == ops::Reduce::none || !is_half(call[0].dtype());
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
    {ops::iota, {.lower = lower_iota}},
    {ops::take, {.lower = lower_take}},
    {ops::take_along_axis, {.lower = lower_take_along_axis}},
    {ops::wrap_indices, {.lower = lower_wrap_indices}},
    {ops::scatter, {.accepts = can_scatter, .lower = lower_scatter}},
    {ops::random_bits, {.lower = lower_random_bits}},
};

}  // namespace
}  // namespace alnico::cuda
