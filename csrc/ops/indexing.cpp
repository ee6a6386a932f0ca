#include "ops/indexing.h"

#include "ir/builder.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace alnico::ops {

using enum Attr::Kind;

namespace {

Value as_indices(const Value& x) {
  require_kind("indices", x.dtype(), kInteger);
  // Those beyond int64 must stay out of range, and not become negative.
  return cast(x.dtype() == DType::uint64 ? minimum({x, INT64_MAX}) : x, DType::int64);
}

// Makes an operand int64.
const Value& indices(Call& call, int operand) {
  return call.inputs[operand] = as_indices(call[operand]);
}

Value stretched(const Value& x, const Dims& shape) {
  return x.shape() == shape ? x : broadcast_to({x}, {{"shape", shape}});
}

Types infer_take_along_axis(Call& call) {
  const int rank = call[0].rank(), axis = call.axis(rank);
  require_rank("indices", indices(call, 1), rank, rank);
  Dims source = call[0].shape(), result = call[1].shape();
  source[axis] = result[axis];
  source = result = broadcast_shapes(source, result);
  source[axis] = call[0].size(axis);
  call.inputs = {stretched(call[0], source), stretched(call[1], result)};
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

  const std::string& reduce = call.attr("reduce").text();
  if (reduce == "amin" || reduce == "amax") {
    require_kind("a tensor", result.dtype, kOrdered);
  } else if (reduce != "none" && reduce != "sum" && reduce != "prod") {
    fail(ErrorKind::value, "expected 'sum', 'prod', 'amin' or 'amax' for 'reduce', got '", reduce,
         "'");
  }
  return {result};
}

Values decompose_slice_scatter(const Call& call) {
  const Value& x = call[0];
  const Attr& axis = call.attr("axis");
  const auto [start, length, step] = resolve_slice(x.size(axis.integer()), call.attrs);
  if (step != 1) {
    const Value positions = iota({}, {{"count", length}}) * step + start;
    return {index_reduce({x, positions, call[1]}, {{"axis", axis}})};
  }
  const Value before = slice({x}, {{"axis", axis}, {"stop", start}});
  const Value after = slice({x}, {{"axis", axis}, {"start", start + length}});
  return {concat({before, call[1], after}, {{"axis", axis}})};
}

}  // namespace

Call scatter_slices(const Value& x, const Value& indices, const Value& values, const Attrs& attrs) {
  const int axis = normalize_axis(attrs["axis"].integer(), x.rank());
  require_rank("indices", indices, 1, 1);
  Dims line(x.rank(), 1), shape = x.shape();
  line[axis] = shape[axis] = indices.size(0);
  const Value spread = stretched(reshape({as_indices(indices)}, {{"shape", line}}), shape);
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
  return stretched(result, target.shape);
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
});

const Op take_along_axis({
    .name = "take_along_axis",
    .inputs = {2},
    .attributes = {{"axis", integer, -1}},
    .infer = infer_take_along_axis,
});

const Op scatter({
    .name = "scatter",
    .inputs = {3},
    .attributes = {{"axis", integer}, {"reduce", text, "none"}},
    .infer = infer_scatter,
});

const Op index_reduce({
    .name = "index_reduce",
    .inputs = {3},
    .attributes = {{"axis", integer}, {"reduce", text, "none"}},
    .decompose =
        [](const Call& call) {
          return emit(scatter_slices(call[0], call[1], call[2], call.attrs));
        },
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
});

const Op wrap_indices({
    .name = "wrap_indices",
    .inputs = {1},
    .attributes = {{"size", integer}},
    .infer = [](Call& call) -> Types { return {indices(call, 0).type()}; },
});

const Op argwhere({
    .name = "argwhere",
    .inputs = {1},
    .infer = [](Call& call) -> Types {
      call.inputs[0] = cast(call[0], DType::bool_);
      return {{DType::int64, {Dim::fresh(), call[0].rank()}}};
    },
    .dynamic = true,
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
});

const Op repeat_positions({
    .name = "repeat_positions",
    .inputs = {1},
    .infer = [](Call& call) -> Types {
      require_rank("counts", indices(call, 0), 1, 1);
      return {{DType::int64, {Dim::fresh()}}};
    },
    .dynamic = true,
});

}  // namespace alnico::ops
