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

using Results = std::vector<Operand>;

Operand with(const Operand& x, Layout layout) { return {std::move(layout), x.buffer}; }

Results lower_copy(Lowering& lowering, Site& site) {
  return {lowering.copied(site.inputs[0], site.results[0])};
}

Results lower_bitcast(Lowering& lowering, Site& site) {
  const Layout& from = site.inputs[0].layout;
  return {with(lowering.copied(site.inputs[0], Layout::contiguous(from.dtype, from.shape)),
               site.results[0])};
}

// A result that lies as its largest part does.
Operand like_largest(Lowering& lowering, const Site& site) {
  const Shape order = largest(site.inputs, &Operand::layout).memory_order();
  return lowering.temporary(Layout::dense(site.results[0].dtype, site.results[0].shape, order));
}

Results lower_concat(Lowering& lowering, Site& site) {
  const Operand out = like_largest(lowering, site);
  const int axis = site.attrs["axis"].integer();
  int64_t start = 0;
  for (const Operand& part : site.inputs) {
    add_copy(lowering, with(out, out.layout.sliced(axis, start, part.layout.shape[axis])), part);
    start += part.layout.shape[axis];
  }
  return {out};
}

Results lower_interleave(Lowering& lowering, Site& site) {
  const Operand out = like_largest(lowering, site);
  const Shape starts = site.attrs["starts"].integers(), steps = site.attrs["steps"].integers();
  add_copy(lowering, out, lowering.zeros(out.layout.dtype, out.layout.shape));
  for (size_t i = 0; i < site.inputs.size(); ++i) {
    const Operand& part = site.inputs[i];
    if (part.layout.size() > 0)
      add_copy(lowering,
               with(out, interleaved_part(out.layout, part.layout.shape, i, starts, steps)), part);
  }
  return {out};
}

Results lower_slice_scatter(Lowering& lowering, Site& site) {
  const Operand out = lowering.copied(site.inputs[0], site.results[0]), &values = site.inputs[1];
  add_copy(lowering, with(out, *ops::slice.view(out.layout, site.attrs, values.layout.shape)),
           values);
  return {out};
}

Results lower_iota(Lowering& lowering, Site& site) {
  const Operand out = lowering.temporary(site.results[0]);
  Writer w(lowering);
  w.for_each(out.layout.size(), cat(w.output(out), "[i] = i;"));
  return {out};
}

// `indices` has the result's shape, and so has `strides`, which are those of x apart from the axis.
Results gather(Lowering& lowering, const Site& site, const Shape& strides, const Operand& indices) {
  const Operand &x = site.inputs[0], out = lowering.temporary(site.results[0]);
  const int axis = site.attrs["axis"].integer();
  const Walk walk(out.layout.shape, axis_range(0, out.layout.rank()),
                  {strides, indices.layout.strides});
  Writer w(lowering);
  w.for_each(walk.size(), fill(R"($offsets
    const int64 index = checked($indices[o1], $size, $fault);
    $y[i] = index < 0 ? $type{} : $x[o0 + Index(index) * $step];
  )",
                               {{"offsets", w.offsets(walk, "i", "o")},
                                {"indices", w.input(indices)},
                                {"size", w.number(x.layout.shape[axis])},
                                {"fault", w.fault()},
                                {"x", w.input(x)},
                                {"y", w.output(out)},
                                {"type", to_string(x.layout.dtype)},
                                {"step", w.number(x.layout.strides[axis])}}));
  return {out};
}

Results lower_take_along_axis(Lowering& lowering, Site& site) {
  Shape strides = site.inputs[0].layout.strides;
  strides[site.attrs["axis"].integer()] = 0;
  return gather(lowering, site, strides, site.inputs[1]);
}

Results lower_take(Lowering& lowering, Site& site) {
  const Layout &x = site.inputs[0].layout, &indices = site.inputs[1].layout;
  const int axis = site.attrs["axis"].integer();
  Shape strides = x.strides.slice(0, axis), repeated(axis, 0);
  strides.resize(axis + indices.rank(), 0);
  strides.append(x.strides.slice(axis + 1, x.rank()));
  repeated.append(indices.strides);
  repeated.resize(strides.size(), 0);
  return gather(
      lowering, site, strides,
      with(site.inputs[1], {indices.dtype, site.results[0].shape, repeated, indices.offset}));
}

Results lower_wrap_indices(Lowering& lowering, Site& site) {
  const Operand indices = lowering.row_major(site.inputs[0]),
                out = lowering.temporary(site.results[0]);
  Writer w(lowering);
  w.for_each(out.layout.size(), fill("$y[i] = max(checked($x[i], $size, $fault), 0ll);",
                                     {{"y", w.output(out)},
                                      {"x", w.input(indices)},
                                      {"size", w.number(site.attrs["size"].integer())},
                                      {"fault", w.fault()}}));
  return {out};
}

// Each target belongs to one thread, which meets its values in order. So duplicates need no
// atomics, and give the CPU's results.
Results lower_scatter(Lowering& lowering, Site& site) {
  constexpr int64_t kEnoughThreads = 1 << 15;
  const Operand out = lowering.copied(site.inputs[0], site.results[0]);
  const Operand &indices = site.inputs[1], &values = site.inputs[2];
  if (indices.layout.size() == 0) return {out};
  const int axis = site.attrs["axis"].integer();
  Shape lines = indices.layout.shape;
  const int64_t length = std::exchange(lines[axis], 1), size = out.layout.shape[axis];
  const Walk walk(lines, axis_range(0, lines.size()),
                  {out.layout.strides, indices.layout.strides, values.layout.strides});
  const int64_t shares = std::bit_floor<uint64_t>(
      std::clamp<int64_t>(kEnoughThreads / walk.size(), 1, std::min(length, size)));

  Writer w(lowering);
  const std::string count = w.number(walk.size());
  w.for_each(walk.size() * shares,
             fill(R"($offsets
    const Index share = i / Count($count);
    for (Index k = 0; k < $length; ++k) {
      const int64 index = checked($indices[o1 + k * $index_step], $size, $fault);
      if (index < 0 || (index & ($shares - 1)) != share) continue;
      auto& a = $y[o0 + Index(index) * $step];
      const auto b = $values[o2 + k * $value_step];
      a = $combine;
    })",
                  {{"offsets", w.offsets(walk, cat("i % Count(", count, ")"), "o")},
                   {"count", count},
                   {"length", w.number(length)},
                   {"indices", w.input(indices)},
                   {"values", w.input(values)},
                   {"y", w.output(out)},
                   {"size", w.number(size)},
                   {"fault", w.fault()},
                   {"shares", w.number(shares)},
                   {"step", w.number(out.layout.strides[axis])},
                   {"index_step", w.number(indices.layout.strides[axis])},
                   {"value_step", w.number(values.layout.strides[axis])},
                   {"combine", combination(site.attrs["reduce"].as<ops::Reduce>())}}));
  return {out};
}

bool can_scatter(const Call& call) {
  return call.attr("reduce").as<ops::Reduce>() == ops::Reduce::none || !is_half(call[0].dtype());
}

Results lower_random_bits(Lowering& lowering, Site& site) {
  const Operand state = lowering.row_major(site.inputs[0]);
  const Operand out = lowering.temporary(site.results[0]),
                next = lowering.temporary(site.results[1]);
  Writer w(lowering);
  w.for_each(ceil_div(out.layout.size(), 4) + 1,
             fill(R"(
    const uint64 low = $state[0] + i, high = $state[1] + (low < i), key = $state[2];
    if (4 * i >= $count) {  // The counter after the last.
      $next[0] = low, $next[1] = high, $next[2] = key;
      return;
    }
    uint32 w[4] = {uint32(low), uint32(low >> 32), uint32(high), uint32(high >> 32)};
    EACH(round, $rounds) {
      const uint64 a = uint64(w[0]) * $first_factor, b = uint64(w[2]) * $second_factor;
      w[0] = b >> 32 ^ w[1] ^ (key + round * uint64($first_step));
      w[2] = a >> 32 ^ w[3] ^ ((key >> 32) + round * uint64($second_step));
      w[1] = b, w[3] = a;
    }
    EACH(k, 4) if (4 * i + k < $count) $y[4 * i + k] = w[k];
  )",
                  {{"state", w.input(state)},
                   {"y", w.output(out)},
                   {"next", w.output(next)},
                   {"count", w.number(out.layout.size())},
                   {"rounds", cat(kPhiloxRounds)},
                   {"first_factor", cat(kPhiloxFactors[0], "u")},
                   {"second_factor", cat(kPhiloxFactors[1], "u")},
                   {"first_step", cat(kPhiloxKeySteps[0])},
                   {"second_step", cat(kPhiloxKeySteps[1])}}));
  return {out, next};
}

const Registration registration = {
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
