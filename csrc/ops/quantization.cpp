#include "ops/quantization.h"

#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/linalg.h"
#include "ops/manipulation.h"
#include "ops/options.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

void require_grid(std::string_view what, const Dims& grid, const Dims& shape) {
  const auto divides = [](const Dim& blocks, const Dim& size) {
    return blocks == 0 ? !surely_differ(size, 0) : !surely_differ(size % blocks, 0);
  };
  if (!grid.empty() && !std::ranges::equal(grid, shape, divides)) {
    fail(ErrorKind::value, "expected ", what, " for all of shape ", shape,
         " or for each of a grid of equal blocks, got ", grid);
  }
}

// Repeats a value for each block until it broadcasts to `shape`.
Value for_each_element(Value grid, const Dims& shape) {
  for (int axis = 0; axis < grid.rank(); ++axis) {
    if (grid.size(axis) == 1 || grid.size(axis) == shape[axis]) continue;
    grid = repeat({grid, floor_div(shape[axis], grid.size(axis))}, {{"axis", axis}});
  }
  return grid;
}

// Puts the scale and the zero point in the form of grids.
void arrange_parameters(Call& call) {
  const int rank = call[0].rank();
  require_kind("a scale", call[1].dtype(), kReal);
  require_kind("a zero point", call[2].dtype(), kReal);
  for (int i : {1, 2}) {
    const char* what = i == 1 ? "a scale" : "a zero point";
    if (!call.attr("axis").is_none()) {
      const int axis = call.axis(rank);
      require_rank(what, call[i], 0, 1);
      if (call[i].rank() == 0) continue;
      require_shape(what, call[i], {call[0].size(axis)});
      Dims grid(rank, 1);
      grid[axis] = call[0].size(axis);
      call.inputs[i] = with_shape(call[i], grid);
    }
    require_grid(what, call[i].shape(), call[0].shape());
  }
  call.attrs.set("axis", Attr());
}

Types infer_quantize(Call& call) {
  const DType type = call.attr("dtype").dtype();
  require_kind("a tensor", call[0].dtype(), kFloat);
  require_kind("a result", type, kInteger);
  if (number(call[1]) == 0) fail(ErrorKind::value, "the scale must not be zero");
  if (call[2].is_literal()) cast(call[2], type);  // It must fit.
  arrange_parameters(call);
  call.inputs[0] = at_least_float32(call[0]);
  call.promote(kFloat);
  return {{type, call[0].shape()}};
}

Values decompose_quantize(const Call& call) {
  const Value& x = call[0];
  const Value steps = round({x / for_each_element(call[1], x.shape())});
  return {cast(steps + for_each_element(call[2], x.shape()), call.attr("dtype").dtype())};
}

Types infer_dequantize(Call& call) {
  require_kind("a tensor", call[0].dtype(), kInteger);
  if (call.attr("dtype").is_none())
    call.attrs.set("dtype", promote_literal(call[1].dtype(), DType::float32));
  const DType type = call.attr("dtype").dtype();
  require_kind("a result", type, kFloat);
  arrange_parameters(call);
  for (int i : {1, 2}) {
    if (call[i].is_literal()) call.inputs[i] = cast(call[i], promote(type, DType::float32));
  }
  return {{type, call[0].shape()}};
}

Values decompose_dequantize(const Call& call) {
  const DType type = call.attr("dtype").dtype(), wide = promote(type, DType::float32);
  const auto operand = [&](int i) {
    return for_each_element(cast(call[i], wide), call[0].shape());
  };
  return {cast((operand(0) - operand(2)) * operand(1), type)};
}

Types infer_integer_matmul(Call& call) {
  for (int i : {0, 1}) {
    const DType type = call[i].dtype();
    if (type != DType::int8 && type != DType::uint8)
      fail(ErrorKind::type, "expected int8 or uint8, got ", type);
    Value& zero = call.inputs[2 + i];
    if (zero.is_literal()) zero = cast(zero, type);
    if (zero.dtype() != type)
      fail(ErrorKind::type, "expected a zero point of ", type, ", got ", zero.dtype());
    require_shape("a tensor less its zero point", call[i],
                  broadcast_shapes(call[i].shape(), zero.shape()));
  }
  return {{DType::int32, matmul_shape(call[0].shape(), call[1].shape())}};
}

// Floats multiply quickly on any device, and are exact while the sums fit in their mantissas.
Values decompose_integer_matmul(const Call& call) {
  const DType type =
      surely_less(call[0].size(-1), (1 << 24) / (255 * 255)) ? DType::float32 : DType::float64;
  const auto centered = [&](int i) { return cast(call[i], type) - cast(call[2 + i], type); };
  const Value sums = matmul({centered(0), centered(1)});
  return {cast(type == DType::float32 ? sums : cast(sums, DType::int64), DType::int32)};
}

// How many axes of the table are blocks.
int grid_rank(const Call& call) { return call[1].rank() - (call.attr("axis").is_none() ? 1 : 2); }

Types infer_dequantize_lut(Call& call) {
  require_kind("a tensor", call[0].dtype(), kInteger);
  require_rank("a table", call[1], call[1].rank() - grid_rank(call));
  Dims shape = call[0].shape();
  require_grid("a table", call[1].shape().slice(0, grid_rank(call)), shape);
  if (!call.attr("axis").is_none()) {
    Dim& size = shape[call.axis(shape.size())];
    size = size * call[1].size(-1);
  }
  return {{call[1].dtype(), shape}};
}

Values decompose_dequantize_lut(const Call& call) {
  const Value &x = call[0], &table = call[1];
  const int rank = grid_rank(call);
  const Dims grid = table.shape().slice(0, rank);
  const Dim& entries = table.size(rank);
  const Value blocks = for_each_element(with_shape(counting(product(grid)), grid), x.shape());
  const Value rows = with_shape(
      table, joined({product(grid) * entries}, table.shape().slice(rank + 1, table.rank())));
  const Value found = take({rows, blocks * entries + wrap_indices({x}, {{"size", entries}})});
  if (call.attr("axis").is_none()) return {found};
  const int axis = call.attr("axis").integer();
  Dims shape = x.shape();
  shape[axis] = shape[axis] * table.size(-1);
  return {with_shape(moveaxis({found}, {{"source", -1}, {"destination", axis + 1}}), shape)};
}

}  // namespace

const Op quantize({
    .name = "quantize",
    .inputs = {3},
    .attributes = {{"axis", integer, Attr()}, {"dtype", dtype, DType::int8}},
    .infer = infer_quantize,
    .decompose = decompose_quantize,
    .fuses = true,
    .is_public = true,
});

const Op dequantize({
    .name = "dequantize",
    .inputs = {3},
    .attributes = {{"axis", integer, Attr()}, {"dtype", dtype, Attr()}},
    .infer = infer_dequantize,
    .decompose = decompose_dequantize,
    .fuses = true,
    .is_public = true,
});

const Op integer_matmul({
    .name = "integer_matmul",
    .inputs = {4},
    .infer = infer_integer_matmul,
    .decompose = decompose_integer_matmul,
    .is_public = true,
});

const Op dequantize_lut({
    .name = "dequantize_lut",
    .inputs = {2},
    .attributes = {{"axis", integer, Attr()}},
    .infer = infer_dequantize_lut,
    .decompose = decompose_dequantize_lut,
    .is_public = true,
});

}  // namespace alnico::ops
