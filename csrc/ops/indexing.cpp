#include "ops/indexing.h"

#include "ir/builder.h"
#include "ops/arrange.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"

namespace alnico::ops {

using enum Attr::Kind;

namespace {

constexpr EnumValue kReduceModes[] = {{"none", Reduce::none},
                                      {"sum", Reduce::sum},
                                      {"prod", Reduce::prod},
                                      {"amin", Reduce::min},
                                      {"amax", Reduce::max}};

// Makes an operand int64.
const Value& indices(Call& call, int operand) {
  return call.inputs[operand] = as_indices(call[operand]);
}

Types infer_take_along_axis(Call& call) {
  const int rank = call[0].rank(), axis = call.axis(rank);
  require_rank("indices", indices(call, 1), rank, rank);
  Dims source = call[0].shape(), result = call[1].shape();
  source[axis] = result[axis];
  source = result = broadcast_shapes(source, result);
  source[axis] = call[0].size(axis);
  call.inputs = {spread_to(call[0], source), spread_to(call[1], result)};
  return {{call[0].dtype(), result}};
}

Types infer_scatter(Call& call) {
  const Type result = call[0].type();
  const int rank = result.rank(), axis = call.axis(rank);
  const Dims shape = indices(call, 1).shape();
  require_rank("indices", call[1], rank, rank);
  Value& values = call.inputs[2];
  for (int i = 0; i < rank; ++i) {
    if (i != axis && surely_less(result.shape[i], shape[i])) {
      fail(ErrorKind::value, "indices of shape ", shape, " exceed shape ", result.shape,
           " outside axis ", axis);
    }
    if (values.rank() == rank && values.size(i) != shape[i]) {
      values = slice({values}, {{"axis", i}, {"stop", shape[i]}});
    }
  }
  values = conform(values, {result.dtype, shape});

  if (result.shape[axis] == 0 && surely_less(0, product(shape)))
    fail(ErrorKind::index, "no index is in range for an axis of size 0");

  if (compares(call.attr("reduce").as<Reduce>())) require_kind("a tensor", result.dtype, kOrdered);
  return {result};
}

Values decompose_slice_scatter(const Call& call) {
  const Value& x = call[0];
  const Attr& axis = call.attr("axis");
  const auto [start, length, step] = resolve_slice(x.size(axis.integer()), call.attrs);
  if (step != 1) {
    const Value positions = counting(length) * step + start;
    return {index_reduce({x, positions, call[1]}, {{"axis", axis}})};
  }
  const Value before = slice({x}, {{"axis", axis}, {"stop", start}});
  const Value after = slice({x}, {{"axis", axis}, {"start", start + length}});
  return {concat({before, call[1], after}, {{"axis", axis}})};
}

Values differentiate_take(const Backward& b) {
  const Value indices = flatten(b[1]);
  Dims shape = b[0].shape();
  shape[b.attr("axis").integer()] = indices.size(0);
  return {index_reduce({zeros_like(b[0]), indices, with_shape(b.cotangent(), shape)},
                       {{"axis", b.attr("axis")}, {"reduce", Reduce::sum}})};
}

Values differentiate_scatter(const Backward& b) {
  const Value &x = b[0], &indices = b[1], &values = b[2], &g = b.cotangent();
  const int axis = b.attr("axis").integer();
  const auto scattered = [&](const Value& base, const Value& terms, Reduce reduce) {
    return scatter({base, indices, terms}, {{"axis", axis}, {"reduce", reduce}});
  };
  // What each value's target holds.
  const auto gathered = [&](Value whole) {
    for (int i = 0; i < whole.rank(); ++i) {
      if (i != axis && whole.size(i) != indices.size(i))
        whole = slice({whole}, {{"axis", i}, {"stop", indices.size(i)}});
    }
    return with_shape(take_along_axis({whole, indices}, {{"axis", axis}}), indices.shape());
  };

  const auto reduce = b.attr("reduce").as<Reduce>();
  if (reduce == Reduce::sum) return {g, Value(), gathered(g)};
  if (reduce == Reduce::none) {  // Of duplicates, only the last counts.
    const Value order = positions_along(indices, axis);
    const Value winners = scattered(zeros({DType::int64, x.shape()}), order, Reduce::none);
    return {scattered(g, 0, Reduce::none), Value(),
            where({equal({gathered(winners), order}), gathered(g), 0})};
  }
  if (reduce == Reduce::prod) {  // The product of the other factors, without dividing by zero.
    const auto nonzero = [](const Value& factor) { return where({equal({factor, 0}), 1, factor}); };
    const auto count = [](const Value& factor) { return cast(equal({factor, 0}), DType::int64); };
    const Value rest = scattered(nonzero(x), nonzero(values), Reduce::prod);
    const auto among_others = [&](const auto& term) {
      return gathered(scattered(term(x), term(values), Reduce::sum)) - term(values);
    };
    // One zero among the others stays a factor, for the sake of second derivatives.
    const auto zero = [](const Value& factor) { return where({equal({factor, 0}), factor, 0}); };
    const Value zero_count = among_others(count);
    const Value of_zeros =
        where({equal({zero_count, 0}), 1, where({equal({zero_count, 1}), among_others(zero), 0})});
    const Value others = gathered(rest) / nonzero(values) * of_zeros;
    return {g * conjugate(scattered(zeros_like(x) + 1, values, Reduce::prod)), Value(),
            gathered(g) * conjugate(others)};
  }
  // Ties share equally.
  const Value stays = cast(equal({x, b.result()}), x.dtype());
  const Value wins = cast(equal({values, gathered(b.result())}), x.dtype());
  const Value share = g / maximum({scattered(stays, wins, Reduce::sum), 1});
  return {stays * share, Value(), wins * gathered(share)};
}

// The positions of a block along an axis. Its start may count from the end.
Value block_positions(const Value& start, const Dim& length, const Dim& size) {
  require_rank("a start", start, 0, 0);
  // An empty block may start at the end.
  const Value first = wrap_indices({start}, {{"size", length == 0 ? size + 1 : size}});
  return counting(length) + first;
}

Shape block_axes(const Call& call, int first_start) {
  Call checked = call;
  const int count = call.inputs.size() - first_start;
  if (call.attr("axes").is_none()) checked.attrs.set("axes", axis_range(0, count));
  const Shape axes = checked.axes(call[0].rank());
  if (axes.size() != count)
    fail(ErrorKind::value, "expected ", axes.size(), " starts, got ", count);
  return axes;
}

Values decompose_dynamic_slice(const Call& call) {
  const Shape axes = block_axes(call, 1);
  const Dims& sizes = call.attr("sizes").dims();
  if (sizes.size() != axes.size())
    fail(ErrorKind::value, "expected ", axes.size(), " sizes, got ", sizes);
  Value x = call[0];
  for (int i = 0; i < axes.size(); ++i)
    x = take({x, block_positions(call[1 + i], sizes[i], x.size(axes[i]))}, {{"axis", axes[i]}});
  return {x};
}

Value updated(const Value& x, const Call& call, const Shape& axes, int i) {
  const Attrs along = {{"axis", axes[i]}};
  const Value positions = block_positions(call[2 + i], call[1].size(axes[i]), x.size(axes[i]));
  const Value inner =
      i + 1 == axes.size() ? call[1] : updated(take({x, positions}, along), call, axes, i + 1);
  return index_reduce({x, positions, inner}, along);
}

}  // namespace

Value as_indices(const Value& x) {
  require_kind("indices", x.dtype(), kInteger);
  // Those beyond int64 must stay out of range, and not become negative.
  return cast(x.dtype() == DType::uint64 ? minimum({x, INT64_MAX}) : x, DType::int64);
}

Call scatter_slices(const Value& x, const Value& indices, const Value& values, const Attrs& attrs) {
  const int axis = normalize_axis(attrs["axis"].integer(), x.rank());
  require_rank("indices", indices, 1, 1);
  Dims line(x.rank(), 1), shape = x.shape();
  line[axis] = shape[axis] = indices.size(0);
  const Value spread = spread_to(with_shape(as_indices(indices), line), shape);
  return {&scatter, {x, spread, conform(values, {x.dtype(), shape})}, attrs};
}

Value conform(const Value& values, const Type& target) {
  if (is_kind(values.dtype(), kComplex) && !is_kind(target.dtype, kComplex)) {
    fail(ErrorKind::type, "cannot store complex values in a tensor of type ", target.dtype);
  }
  Value result = cast(values, target.dtype);
  if (const int excess = result.rank() - target.rank(); excess > 0) {
    if (std::ranges::any_of(result.shape().slice(0, excess),
                            [](const Dim& size) { return surely_differ(size, 1); })) {
      fail(ErrorKind::value, "cannot broadcast shape ", result.shape(), " to ", target.shape);
    }
    result = squeeze({result}, {{"axes", axis_range(0, excess)}});
  }
  return result.shape() == target.shape && !result.is_traced() ? result
                                                               : spread_to(result, target.shape);
}

const Op take({
    .name = "take",
    .inputs = {2},
    .attributes = {{"axis", integer, 0}},
    .infer = [](Call& call) -> Types {
      const Dims& source = call[0].shape();
      const int axis = call.axis(source.size());
      Dims shape = source.slice(0, axis);
      shape.append(indices(call, 1).shape());
      shape.append(source.slice(axis + 1, source.size()));
      return {{call[0].dtype(), shape}};
    },
    .gradient = differentiate_take,
    .is_public = true,
});

const Op take_along_axis({
    .name = "take_along_axis",
    .inputs = {2},
    .attributes = {{"axis", integer, -1}},
    .infer = infer_take_along_axis,
    .gradient = [](const Backward& b) -> Values {
      return {scatter({zeros_like(b[0]), b[1], b.cotangent()},
                      {{"axis", b.attr("axis")}, {"reduce", Reduce::sum}})};
    },
    .is_public = true,
});

const Op scatter({
    .name = "scatter",
    .inputs = {3},
    .attributes = {{"axis", integer}, enum_attribute("reduce", kReduceModes, Reduce::none)},
    .infer = infer_scatter,
    .gradient = differentiate_scatter,
    .is_public = true,
});

const Op index_reduce({
    .name = "index_reduce",
    .inputs = {3},
    .attributes = {{"axis", integer}, enum_attribute("reduce", kReduceModes, Reduce::none)},
    .decompose =
        [](const Call& call) {
          return emit(scatter_slices(call[0], call[1], call[2], call.attrs));
        },
    .is_public = true,
});

const Op slice_scatter({
    .name = "slice_scatter",
    .inputs = {2},
    .attributes = {{"axis", integer},
                   {"start", integer, Attr()},
                   {"stop", integer, Attr()},
                   {"step", integer, 1}},
    .infer = [](Call& call) -> Types {
      Type part = call[0].type();
      Dim& size = part.shape[call.axis(part.rank())];
      size = resolve_slice(size, call.attrs).length;
      call.inputs[1] = conform(call[1], part);
      return {call[0].type()};
    },
    .decompose = decompose_slice_scatter,
    .gradient = [](const Backward& b) -> Values {
      return {slice_scatter({b.cotangent(), 0}, b.attrs), slice({b.cotangent()}, b.attrs)};
    },
    .is_public = true,
});

const Op dynamic_slice({
    .name = "dynamic_slice",
    .inputs = {2, Op::kAnyCount},
    .attributes = {{"sizes", integers}, {"axes", integers, Attr()}},
    .decompose = decompose_dynamic_slice,
    .is_public = true,
});

const Op slice_update({
    .name = "slice_update",
    .inputs = {3, Op::kAnyCount},
    .attributes = {{"axes", integers, Attr()}},
    .decompose = [](const Call& call) -> Values {
      require_rank("values", call[1], call[0].rank(), call[0].rank());
      return {updated(call[0], call, block_axes(call, 2), 0)};
    },
    .is_public = true,
});

const Op wrap_indices({
    .name = "wrap_indices",
    .inputs = {1},
    .attributes = {{"size", integer}},
    .infer = [](Call& call) -> Types {
      const Dim& size = call.attr("size").dim();
      if (surely_less(size, 0)) fail(ErrorKind::value, "the size ", size, " is negative");
      return {indices(call, 0).type()};
    },
    .is_public = true,
});

const Op argwhere({
    .name = "argwhere",
    .inputs = {1},
    .infer = [](Call& call) -> Types {
      call.inputs[0] = cast(call[0], DType::bool_);
      return {{DType::int64, {Dim::fresh(), call[0].rank()}}};
    },
    .dynamic = true,
    .is_public = true,
});

const Op nonzero({
    .name = "nonzero",
    .inputs = {1},
    .decompose = [](const Call& call) -> Values {
      require_rank("a tensor", call[0], 1);
      const Value positions = argwhere({call[0]});
      Values columns;
      for (int axis = 0; axis < call[0].rank(); ++axis)
        columns.push_back(pick({positions}, {{"axis", 1}, {"index", axis}}));
      return columns;
    },
    .is_public = true,
});

const Op repeat_positions({
    .name = "repeat_positions",
    .inputs = {1},
    .infer = [](Call& call) -> Types {
      require_rank("counts", indices(call, 0), 1, 1);
      return {{DType::int64, {Dim::fresh()}}};
    },
    .dynamic = true,
    .is_public = true,
});

}  // namespace alnico::ops
