// Reading and writing by index.
#include "ops/indexing.h"

#include <bit>
#include <cmath>

#include "backends/cuda/lower/sorting.h"
#include "backends/cuda/writer.h"

namespace alnico::cuda {
namespace {

// A smaller lookup is not worth the extra launch that checks its indices for a loop.
constexpr int64_t kFewestFusedElements = 1 << 16;
// Sorting a scatter's indices takes several launches. It is worth those for long lines, which every
// thread would otherwise read whole, and for many that are not tiny.
constexpr int64_t kLongLine = 256, kTinyLine = 8, kManyIndices = 1 << 18;

// As in kernels/scatter.cuh. A line with fewer spans does not repay their kernel.
constexpr int64_t kShortestSpan = 128, kFewestSpans = 4;

// Checks indices against an axis and makes them non-negative. Those that repeat are done once.
Operand wrapped(Lowering& lowering, const Operand& indices, int64_t size) {
  const Operand distinct = lowering.row_major(indices.with(indices.layout.without_repeats()));
  const Operand out = lowering.temporary(Layout::contiguous(DType::int64, distinct.layout.shape));
  Writer w(lowering, "indexing.cuh");
  lowering.add(w.for_each(
      out.layout.size(),
      call("wrap_indices", {}, {w.input(distinct), w.number(size), w.output(out), w.fault()})));
  return out.with(out.layout.broadcast_to(indices.layout.shape));
}

Operands lower_wrap_indices(Lowering& lowering, Site& site) {
  return {wrapped(lowering, lowering.row_major(site.inputs[0]), site.attrs["size"].integer())};
}

// Whether there is one index for each row of x, as a loss has one class. Comparing it with every
// column then costs less than storing x.
bool has_index_for_each_row(const Operand& x, const Operand& indices, int axis) {
  Shape rows = x.layout.shape;
  rows[axis] = 1;
  return x.layout.size() >= kFewestFusedElements && x.layout.dtype == DType::float32 &&
         indices.layout.shape == rows;
}

// A register that holds at the indexed column.
int is_indexed(Lowering& lowering, Loop& loop, const Operand& indices, int axis) {
  const int index = loop.load(wrapped(lowering, indices, loop.shape[axis]));
  return loop.compute(DType::bool_, "Index(a) == Index(b)", {loop.position(axis), index});
}

Operand pick_by_reducing(Lowering& lowering, const Operand& x, const Operand& indices, int axis) {
  const DType dtype = x.layout.dtype;
  Loop loop(x.layout.shape);
  const int term = loop.compute(dtype, "a ? b : " + identity(ops::Reduce::max, dtype),
                                {is_indexed(lowering, loop, indices, axis), loop.load(x)});
  return add_reduction(lowering, std::move(loop), term, ops::Reduce::max, {axis},
                       x.layout.memory_order());
}

// `indices` has the result's shape, and so has `strides`, which are those of x apart from the axis.
Operands gather(Lowering& lowering, const Site& site, const Shape& strides,
                const Operand& indices) {
  const Operand &x = site.inputs[0], out = lowering.temporary(site.results[0]);
  const int axis = site.attrs["axis"].integer();
  const int64_t size = x.layout.shape[axis], count = out.layout.size();
  if (count >= kFewestFusedElements && size > 0 &&
      indices.layout.without_repeats().size() < count) {
    Loop loop(out.layout.shape);
    const Operand source = lowering.before_cast(x);
    const int found = loop.add({.kind = Loop::Register::Kind::lookup,
                                .dtype = source.layout.dtype,
                                .operands = {loop.load(wrapped(lowering, indices, size))},
                                .access = {source, strides},
                                .bits = x.layout.strides[axis]});
    const int element = loop.compute(x.layout.dtype, "stored_a", {found});
    lowering.add(map_step(std::move(loop), element, out));
    return {out};
  }
  const Walk walk(out.layout.shape, axis_range(0, out.layout.rank()),
                  {strides, indices.layout.strides});
  Writer w(lowering, "indexing.cuh");
  lowering.add(w.for_each(count, call("gather", {},
                                      {w.input(x, axis), w.number(size), w.input(indices),
                                       w.output(out), w.locator(walk), w.fault()})));
  return {out};
}

Operands lower_take_along_axis(Lowering& lowering, Site& site) {
  const Operand &x = site.inputs[0], &indices = site.inputs[1];
  const int axis = site.attrs["axis"].integer();
  if (lowering.comes_from_loop(x) && has_index_for_each_row(x, indices, axis))
    return {pick_by_reducing(lowering, x, indices, axis)};
  Shape strides = x.layout.strides;
  strides[axis] = 0;
  return gather(lowering, site, strides, indices);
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

// The operands of a scatter. It updates `target`, which needs an undo if it has `saved`.
struct Scatter {
  Operand target, indices, values;
  std::optional<Operand> saved;
  int axis;
  ops::Reduce reduce;

  int64_t length() const { return indices.layout.shape[axis]; }
  int64_t size() const { return target.layout.shape[axis]; }
  const Shape& saved_strides() const { return (saved ? *saved : values).layout.strides; }
};

Step direct_scatter(Lowering& lowering, const Scatter& s) {
  constexpr int64_t kEnoughThreads = 1 << 15;
  Shape lines = s.indices.layout.shape;
  lines[s.axis] = 1;
  const Walk walk(lines, axis_range(0, lines.size()),
                  {s.target.layout.strides, s.indices.layout.strides, s.values.layout.strides,
                   s.saved_strides()});
  const int64_t shares = std::bit_floor<uint64_t>(
      std::clamp<int64_t>(kEnoughThreads / walk.size(), 1, std::min(s.length(), s.size())));
  const auto shape = [&](Writer& w) {
    return braced(
        {w.count(walk.size()), w.number(s.length()), w.number(s.size()), w.number(shares)});
  };

  Writer w(lowering, "scatter.cuh");
  Step write = w.for_each(
      walk.size() * shares,
      call("scatter", {combiner(s.reduce)},
           {w.output(s.target, s.axis), w.input(s.indices, s.axis), w.input(s.values, s.axis),
            s.saved ? w.output(*s.saved, s.axis) : "{}", shape(w), w.locator(walk), w.fault()}));
  if (!s.saved) return write;
  Writer back(lowering, "scatter.cuh");
  write.undo = std::make_shared<Step>(back.for_each(
      walk.size() * shares, call("undo_scatter", {},
                                 {back.output(s.target, s.axis), back.input(s.indices, s.axis),
                                  back.input(*s.saved, s.axis), shape(back), back.locator(walk)})));
  return write;
}

Step sorted_scatter(Lowering& lowering, const Scatter& s) {
  // Lines that repeat, as they do for the columns of an embedding, are sorted once.
  const Shape& shape = s.indices.layout.shape;
  const Shape order = with_innermost(s.axis, shape.size());
  const Operand checked = wrapped(lowering, s.indices, s.size());
  Shape distinct = checked.layout.without_repeats().shape;
  distinct[s.axis] = s.length();
  const Layout lines = {DType::int64, distinct, checked.layout.strides};
  const Sorted sorted = sort_lines(lowering, checked.with(lines.permuted(order)),
                                   {.bits = static_cast<int>(std::bit_width<uint64_t>(s.size()))});

  const auto beside_axis = [&](const Operand& x) {
    Shape strides = x.layout.strides;
    strides[s.axis] = 0;
    return strides;
  };
  const Shape in_sorted = Layout::dense(DType::int64, distinct, order).broadcast_to(shape).strides;
  // A thread then takes as many spans as elements, more or less. Regrouping a product could make it
  // overflow.
  const int64_t span = std::max<int64_t>(kShortestSpan, std::sqrt(s.length()) / 2);
  std::optional<Operand> totals;
  if (s.reduce != ops::Reduce::none && s.reduce != ops::Reduce::prod &&
      s.length() >= kFewestSpans * span) {
    Shape spans = shape, of_spans = in_sorted;
    spans[s.axis] /= span;
    of_spans[s.axis] *= span;
    totals = lowering.temporary(Layout::contiguous(s.values.layout.dtype, spans));
    const Walk walk(spans, axis_range(0, shape.size()),
                    {of_spans, beside_axis(s.values), totals->layout.strides});
    Writer w(lowering, "scatter.cuh");
    lowering.add(w.for_each(walk.size(), call("combine_spans", {combiner(s.reduce)},
                                              {w.input(sorted.keys), w.input(sorted.positions),
                                               w.input(s.values, s.axis), w.output(*totals),
                                               w.number(span), w.locator(walk)})));
  }

  Shape place(shape.size(), 0);
  place[s.axis] = 1;
  const Walk walk(shape, axis_range(0, shape.size()),
                  {beside_axis(s.target), in_sorted, beside_axis(s.values), s.saved_strides(),
                   totals ? beside_axis(*totals) : Shape(shape.size(), 0), place});
  Writer w(lowering, "scatter.cuh");
  const std::string none = cat("static_cast<", s.target.layout.dtype, "*>(nullptr)");
  Step write = w.for_each(
      walk.size(),
      call("scatter_sorted", {combiner(s.reduce)},
           {w.output(s.target, s.axis), w.input(sorted.keys), w.input(sorted.positions),
            w.input(s.values, s.axis), s.saved ? w.output(*s.saved) : none, w.number(s.length()),
            totals ? w.input(*totals, s.axis) : "{}", w.number(span), w.locator(walk)}));
  if (!s.saved) return write;
  Writer back(lowering, "scatter.cuh");
  write.undo = std::make_shared<Step>(
      back.for_each(walk.size(), call("undo_sorted_scatter", {},
                                      {back.output(s.target, s.axis), back.input(sorted.keys),
                                       back.input(*s.saved), back.locator(walk)})));
  return write;
}

Operand scatter_by_selecting(Lowering& lowering, const Site& site, int axis, ops::Reduce reduce) {
  const Operand& x = site.inputs[0];
  const Layout& result = site.results[0];
  const Operand out =
      lowering.temporary(Layout::dense(result.dtype, result.shape, x.layout.memory_order()));
  Loop loop(result.shape);
  const int element =
      loop.compute(result.dtype, cat("a ? ", combiner(reduce), "()(b, c) : b"),
                   {is_indexed(lowering, loop, site.inputs[1], axis),
                    add_operand(lowering, loop, x), add_operand(lowering, loop, site.inputs[2])});
  lowering.add(map_step(std::move(loop), element, out));
  return out;
}

Operands lower_scatter(Lowering& lowering, Site& site) {
  const Operand &x = site.inputs[0], &indices = site.inputs[1];
  const int axis = site.attrs["axis"].integer();
  const auto reduce = site.attrs["reduce"].as<ops::Reduce>();
  if ((lowering.comes_from_loop(x) || lowering.immediate(x)) &&
      has_index_for_each_row(x, indices, axis))
    return {scatter_by_selecting(lowering, site, axis, reduce)};

  Scatter scatter = {
      lowering.copied(x, site.results[0]), indices, site.inputs[2], {}, axis, reduce};
  if (indices.layout.size() == 0) return {scatter.target};
  if (lowering.needs_undo(scatter.target))
    scatter.saved = lowering.temporary(Layout::contiguous(x.layout.dtype, indices.layout.shape));
  const int64_t most_unsorted = indices.layout.size() >= kManyIndices ? kTinyLine : kLongLine;
  const bool sorts = scatter.length() > most_unsorted && scatter.length() <= kLongestSortedLine;
  lowering.add(sorts ? sorted_scatter(lowering, scatter) : direct_scatter(lowering, scatter));
  return {scatter.target};
}

bool can_scatter(const Call& call) {
  return call.attr("reduce").as<ops::Reduce>() == ops::Reduce::none || !is_half(call[0].dtype());
}

const Registration indexing_operations = {
    {ops::take, {.lower = lower_take}},
    {ops::take_along_axis, {.lower = lower_take_along_axis}},
    {ops::wrap_indices, {.lower = lower_wrap_indices}},
    {ops::scatter, {.accepts = can_scatter, .lower = lower_scatter}},
};

}  // namespace
}  // namespace alnico::cuda
