#include "backends/metal/lowering.h"
#include "ops/indexing.h"
#include "ops/shape.h"

namespace alnico::metal {
namespace {

// MPSGraph passes the integers that it scatters through float32, which holds them up to here.
constexpr int64_t kLargestExactInteger = 1 << 24;

int axis_of(const Call& call) { return call.attr("axis").integer(); }
bool replaces(const Call& scatter) { return scatter.attr("reduce").as<Reduce>() == Reduce::none; }

// The shape of a value before it was broadcast.
Dims distinct_shape(const Value& x) {
  if (!x.is_traced()) return x.shape();
  const Graph& graph = *x.graph();
  if (const Tensor* tensor = graph.constant(x.id()))
    return to_dims(tensor->layout().without_repeats().shape);
  const Node& producer = graph.producer(x.id());
  return producer.is(ops::broadcast_to) ? graph.type(producer.inputs[0]).shape : x.shape();
}

// Whether a scatter's indices cover every other axis, and are the same all along those.
bool sends_whole_slices(const Call& call) {
  const Dims distinct = distinct_shape(call[1]);
  if (distinct.size() != call[1].rank()) return false;
  for (int axis = 0; axis < distinct.size(); ++axis) {
    if (axis != axis_of(call) && (distinct[axis] != 1 || call[1].size(axis) != call[0].size(axis)))
      return false;
  }
  return true;
}

Term checked_positions(Lowering& lowering, const Call& call, const Term& indices) {
  return cast(lowering.checked(indices, call[0].size(axis_of(call)).value()), DType::int32);
}

// Where each index points in the flattened target.
Term flat_positions(Lowering& lowering, const Call& call, const Term& indices) {
  Shape strides = Layout::contiguous(call[0].dtype(), to_shape(call[0].shape())).strides;
  const int64_t step = std::exchange(strides[axis_of(call)], 0);
  const Term others = offsets(lowering.graph(), indices.shape, strides);
  return reshape(others + checked_positions(lowering, call, indices) * step, {indices.size()});
}

// All of rank 1.
Term scatter(const Term& x, const Term& positions, const Term& values, Reduce how) {
  constexpr MPSGraphScatterMode kModes[] = {MPSGraphScatterModeAdd, MPSGraphScatterModeMul,
                                            MPSGraphScatterModeMin, MPSGraphScatterModeMax};
  return x.with([x.graph scatterAlongAxis:0
                           withDataTensor:x.tensor
                            updatesTensor:values.tensor
                            indicesTensor:positions.tensor
                                     mode:kModes[static_cast<int>(how)]
                                     name:nil]);
}

// For each of `length` targets, the largest of the int32 `numbers` sent to it, or -1.
Term largest_sent(int64_t length, const Term& positions, const Term& numbers) {
  const Term none = broadcast(scalar(numbers.graph, DType::int32, -1), {length});
  return scatter(none, positions, numbers, Reduce::max);
}

Terms lower_replacing(const Site& site) {
  const UpdatedTerm updated = {site[0],
                               to_slice_write(site.lowering, site.call, site.inputs.slice(1, 3))};
  const Term result = reshape(read_slices(updated, 0, updated.write.view[1], 1), site.shape());
  site.lowering.note_update(result, updated);
  return {result};
}

Terms lower_combining(const Site& site) {
  const Term positions = flat_positions(site.lowering, site.call, site[1]);
  const Term x = reshape(site[0], {site[0].size()}), values = reshape(site[2], positions.shape);
  const Reduce how = site.attr("reduce").as<Reduce>();
  const Term y = by_parts({x, values}, [&](const Terms& parts) {
    return widened(parts[0], [&](const Term& wide) {
      return scatter(wide, positions, cast(parts[1], wide.dtype), how);
    });
  });
  if (!x.is(kFloat) || how < Reduce::min) return {y};
  // MPSGraph's extremes drop NaN.
  const Term meets_nan = largest_sent(x.size(), positions, cast(is_nan(values), DType::int32)) > 0;
  return {where(is_nan(x) | meets_nan, NAN, y)};
}

Terms lower_scatter(const Site& site) {
  return replaces(site.call) ? lower_replacing(site) : lower_combining(site);
}

std::string_view refuse_scatter(const Call& call, const Types&) {
  const bool by_slices = replaces(call) && sends_whole_slices(call);
  const Dim count = by_slices ? call[1].size(axis_of(call)) : product(call[1].shape());
  if (count.value() > kLargestExactInteger) return "MPSGraph cannot number over 2^24 updates";
  if (replaces(call)) return {};
  if (is_kind(call[0].dtype(), kInteger)) return "MPSGraph combines integers by way of float32";
  const bool is_sum = call.attr("reduce").as<Reduce>() == Reduce::sum;
  return is_kind(call[0].dtype(), kComplex) && !is_sum ? "MPSGraph lacks it for this type" : "";
}

// With another step, it is decomposed into a scatter.
bool accepts_slice_scatter(const Call& call) { return call.attr("step").integer() == 1; }

int64_t first_slice(const Call& call) {
  return ops::resolve_slice(call[0].size(axis_of(call)), call.attrs).start.value();
}

Terms lower_slice_scatter(const Site& site) {
  const int axis = site.axis();
  const int64_t start = first_slice(site.call), end = start + site[1].shape[axis];
  const int64_t rest = site[0].shape[axis] - end;
  Terms parts;
  if (start > 0) parts.push_back(slice(site[0], axis, 0, start));
  parts.push_back(site[1]);
  if (rest > 0) parts.push_back(slice(site[0], axis, end, rest));
  return {concat(parts, axis)};
}

const Registration scatter_operations = {
    {ops::scatter, {.lower = lower_scatter, .takes_halves = true, .refusal = refuse_scatter}},
    {ops::slice_scatter,
     {.lower = lower_slice_scatter, .takes_halves = true, .accepts = accepts_slice_scatter}},
};

}  // namespace

bool is_slice_write(const Call& call) {
  return call.op == &ops::slice_scatter || (call.op == &ops::scatter && replaces(call));
}

SliceWrite to_slice_write(Lowering& lowering, const Call& call, const Terms& operands) {
  const int axis = axis_of(call);
  const Shape view = around(to_shape(call[0].shape()), axis, axis + 1);
  const Term &indices = operands[0], &values = operands.back();
  const int64_t count = values.shape[axis];
  if (call.op == &ops::slice_scatter)
    return {view, iota(lowering.graph(), count) + first_slice(call), around(values, axis)};
  if (sends_whole_slices(call)) {
    const Term line = reshape(slice(slice(around(indices, axis), 0, 0, 1), 2, 0, 1), {count});
    return {view, checked_positions(lowering, call, line), around(values, axis)};
  }
  return {{1, element_count(view), 1},
          flat_positions(lowering, call, indices),
          reshape(values, {1, values.size(), 1})};
}

Term read_slices(const UpdatedTerm& updated, int64_t start, int64_t length, int64_t step) {
  const auto& [view, positions, values] = updated.write;
  MPSGraph* graph = values.graph;
  const Term old = slice(reshape(updated.base, view), 1, start, length, step);
  const Shape line = {1, length, 1};
  if (positions.size() == 1) {
    const Term wanted = slice(iota(graph, view[1]), 0, start, length, step);
    return where(reshape(equal(wanted, positions), line), values, old);
  }
  // Of duplicates, MPSGraph may set any, so each target looks up the last.
  const Term numbers = iota(graph, positions.size());
  const Term last = slice(largest_sent(view[1], positions, numbers), 0, start, length, step);
  return where(reshape(last < 0, line), old, gather(values, 1, maximum(last, 0)));
}

}  // namespace alnico::metal
