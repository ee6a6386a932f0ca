#include "ops/gather.h"

#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/manipulation.h"
#include "ops/options.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

// x with its batch axes and its indexed axes merged into one, and positions along that.
struct Rows {
  Value rows, positions;
};

Rows as_rows(const Value& x, const Value& indices, int64_t batch_rank) {
  require_kind("indices", indices.dtype(), kInteger);
  require_rank("indices", indices, 1);
  const int64_t depth = indices.size(-1).value();
  if (batch_rank < 0 || batch_rank >= indices.rank() || depth > x.rank() - batch_rank ||
      shapes_differ(x.shape().slice(0, batch_rank), indices.shape().slice(0, batch_rank))) {
    fail(ErrorKind::value, "indices of shape ", indices.shape(), " with batch_dims=", batch_rank,
         " do not fit shape ", x.shape());
  }
  Dims batch = indices.shape().slice(0, batch_rank);
  batch.resize(indices.rank() - 1, 1);
  Value positions = spread_to(with_shape(counting(product(x.shape().slice(0, batch_rank))), batch),
                              indices.shape().slice(0, indices.rank() - 1));
  for (int i = 0; i < depth; ++i) {
    const Dim& size = x.size(batch_rank + i);
    positions = positions * size + wrap_indices({at_index(indices, -1, i)}, {{"size", size}});
  }
  const int merged = batch_rank + depth;
  const Dims row = x.shape().slice(merged, x.rank());
  return {with_shape(x, joined({product(x.shape().slice(0, merged))}, row)), positions};
}

Values decompose_gather(const Call& call) {
  const Value& x = call[0];
  const int axis = normalize_axis(call.attr("axis").integer(), x.rank());
  const int64_t batch_rank = call.attr("batch_dims").integer();
  if (batch_rank < 0 || batch_rank > std::min(axis, call[1].rank())) {
    fail(ErrorKind::value, "expected 'batch_dims' from 0 to ", std::min(axis, call[1].rank()),
         ", got ", batch_rank);
  }
  const Value front = moveaxis({x}, {{"source", axis}, {"destination", batch_rank}});
  const Value found = gather_nd({front, with_axes(call[1], {-1})}, {{"batch_dims", batch_rank}});
  // The axes between the batch and `axis` go back before those of the indices.
  const int skipped = axis - batch_rank, first = call[1].rank();
  return {moveaxis({found}, {{"source", axis_range(first, first + skipped)},
                             {"destination", axis_range(batch_rank, axis)}})};
}

// Those of `Reduce`, and two that are built from them.
enum class Update { sum, prod, min, max, set, subtract, divide };
constexpr EnumValue kUpdates[] = {{"set", Update::set},   {"none", Update::set},
                                  {"sum", Update::sum},   {"subtract", Update::subtract},
                                  {"prod", Update::prod}, {"divide", Update::divide},
                                  {"amin", Update::min},  {"amax", Update::max}};

// Applies `write`, which is `scatter` or `index_reduce`, in any mode.
Value combine(const Op& write, const Value& x, const Value& indices, const Value& values,
              const Attr& axis, const Attrs& attrs) {
  const auto update = attrs["reduce"].as<Update>();
  const auto written = [&](const Value& target, const Value& source, const Attr& reduce) {
    return write({target, indices, source}, {{"axis", axis}, {"reduce", reduce}});
  };
  if (update == Update::set) return written(x, values, Reduce::none);
  if (update != Update::subtract && update != Update::divide)
    return written(x, values, attrs["reduce"]);

  require_kind("a tensor", x.dtype(), kNumeric);
  const Value operands = conform(values, {x.dtype(), values.shape()});
  if (update == Update::subtract) return written(x, -operands, Reduce::sum);
  // A product of divisors needs more range than any of them.
  const bool is_whole = is_kind(x.dtype(), kInteger);
  const DType wide = !is_whole                       ? promote(x.dtype(), DType::float64)
                     : is_kind(x.dtype(), kUnsigned) ? DType::uint64
                                                     : DType::int64;
  const Value divisors = written(spread_to(cast(1, wide), x.shape()), operands, Reduce::prod);
  return cast((is_whole ? floor_divide : divide)({x, divisors}), x.dtype());
}

template <const Op& write>
OpRecord combining(std::string_view name) {
  const auto decompose = [](const Call& call) -> Values {
    return {combine(write, call[0], call[1], call[2], call.attr("axis"), call.attrs)};
  };
  return {.name = name,
          .inputs = {3},
          .attributes = {{"axis", integer}, enum_attribute("reduce", kUpdates, Update::set)},
          .decompose = decompose,
          .is_public = true};
}

Values decompose_scatter_nd(const Call& call) {
  const auto [rows, positions] = as_rows(call[0], call[1], call.attr("batch_dims").integer());
  const Dims row = rows.shape().slice(1, rows.rank());
  const Value list = flatten(positions);
  const Value values = with_shape(conform(call[2], {rows.dtype(), joined(positions.shape(), row)}),
                                  joined(list.shape(), row));
  return {with_shape(combine(index_reduce, rows, list, values, 0, call.attrs), call[0].shape())};
}

Values decompose_one_hot(const Call& call) {
  const Dim& count = call.attr("count").dim();
  if (surely_less(count, 0))
    fail(ErrorKind::value, "the number of classes must not be negative, got ", count);
  const int rank = call[0].rank() + 1, axis = normalize_axis(call.attr("axis").integer(), rank);
  const DType type =
      call.attr("dtype").is_none() ? call.common_dtype(1) : call.attr("dtype").dtype();
  for (int i : {1, 2}) require_rank("values", call[i], 0, 0);
  const Value indices = with_axes(wrap_indices({call[0]}, {{"size", count}}), {axis});
  return {where({equal({indices, along(counting(count), axis, rank)}), cast(call[1], type),
                 cast(call[2], type)})};
}

}  // namespace

const Op gather({
    .name = "gather",
    .inputs = {2},
    .attributes = {{"axis", integer, 0}, {"batch_dims", integer, 0}},
    .decompose = decompose_gather,
    .is_public = true,
});

const Op gather_nd({
    .name = "gather_nd",
    .inputs = {2},
    .attributes = {{"batch_dims", integer, 0}},
    .decompose = [](const Call& call) -> Values {
      const auto [rows, positions] = as_rows(call[0], call[1], call.attr("batch_dims").integer());
      return {take({rows, positions})};
    },
    .is_public = true,
});

const Op scatter_elements = combining<scatter>("scatter_elements");
const Op scatter_rows = combining<index_reduce>("scatter_rows");

const Op scatter_nd({
    .name = "scatter_nd",
    .inputs = {3},
    .attributes = {{"batch_dims", integer, 0}, enum_attribute("reduce", kUpdates, Update::set)},
    .decompose = decompose_scatter_nd,
    .is_public = true,
});

const Op one_hot({
    .name = "one_hot",
    .inputs = {3},
    .attributes = {{"count", integer}, {"axis", integer, -1}, {"dtype", dtype, Attr()}},
    .decompose = decompose_one_hot,
    .is_public = true,
});

}  // namespace alnico::ops
