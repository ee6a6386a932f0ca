#include "ops/quantized_matrix.h"

#include "core/bit_planes.h"
#include "ir/builder.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/linalg.h"
#include "ops/options.h"
#include "ops/reduction.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

constexpr int kCodes = QuantizedOperands::kCodes, kScales = QuantizedOperands::kScales;

int checked_bits(const Call& call) {
  const int64_t bits = call.attr("bits").integer();
  if (bits < kFewestCodeBits || bits > kMostCodeBits)
    fail(ErrorKind::value, "expected 'bits' from ", kFewestCodeBits, " to ", kMostCodeBits,
         ", got ", bits);
  return bits;
}

// The bytes of a row of codes. Each plane must fill whole ones.
int64_t row_bytes(const Dim& length, int bits) {
  if (!length.known())
    fail(ErrorKind::value, "the length of a row of codes must be known, got ", length);
  const int narrowest_plane = bits & -bits;
  if (length.value() * narrowest_plane % 8 != 0)
    fail(ErrorKind::value, "a row of ", bits, "-bit codes needs a multiple of ",
         8 / narrowest_plane, " of them, got ", length);
  return length.value() / 8 * bits + length.value() % 8 * bits / 8;
}

void require_parts(std::string_view what, const Value& x, const Dim& rows, int64_t whole) {
  require_rank(what, x, 2, 2);
  require_kind(what, x.dtype(), kReal);
  const Dim& parts = x.size(1);
  if (surely_differ(x.size(0), rows) || !parts.known() || parts.value() < 1 ||
      whole % parts.value() != 0)
    fail(ErrorKind::value, "expected ", what, " for each of ", rows,
         " rows, in a number that divides ", whole, ", got shape ", x.shape());
}

// Checks the operands of the matrix, and gives its shape.
Dims matrix_shape(const Call& call) {
  const int bits = checked_bits(call);
  const Value& codes = call[kCodes];
  if (codes.dtype() != DType::uint8)
    fail(ErrorKind::type, "expected codes of uint8, got ", codes.dtype());
  require_rank("codes", codes, 2, 2);
  const Dim &rows = codes.size(0), length = floor_div(codes.size(1) * 8, bits);
  if (length == 0 || row_bytes(length, bits) != codes.size(1).value())
    fail(ErrorKind::value, "rows of ", codes.size(1), " bytes do not hold ", bits, "-bit codes");
  const int64_t zero_point = call.attr("zero_point").integer();
  if (zero_point < 0 || zero_point >= 1 << bits)
    fail(ErrorKind::value, "expected a 'zero_point' from 0 to ", (1 << bits) - 1, ", got ",
         zero_point);

  const QuantizedOperands at(call.inputs.size(), call.attrs);
  require_parts("scales", call[kScales], rows, length.value());
  if (at.block_scales >= 0)
    require_parts("block scales", call[at.block_scales], rows, call[kScales].size(1).value());
  const auto require_like = [&](std::string_view what, int operand, int model) {
    if (operand < 0) return;
    require_kind(what, call[operand].dtype(), kReal);
    require_shape(what, call[operand], call[model].shape());
  };
  require_like("offsets", at.offsets, kScales);
  require_like("block offsets", at.block_offsets, at.block_scales);
  return {rows, length};
}

// x (rows, n) as (rows, parts, n / parts).
Value in_parts(const Value& x, const Dim& parts) {
  return with_shape(x, {x.size(0), parts, floor_div(x.size(1), parts)});
}

// 0, width, 2 * width and so on, for the codes in one byte of a plane.
Value shifts_in_byte(int width) { return cast(counting(8 / width) * width, DType::uint8); }

Value unpacked(const Value& bytes, int bits) {
  const int64_t length = bytes.size(1).value() * 8 / bits;
  Value codes;
  for (int width : kPlaneWidths) {
    if (!(bits & width)) continue;
    const int shift = plane_shift(bits, width);
    const Value plane = between(bytes, 1, length * shift / 8, length * (shift + width) / 8);
    const Value fields = bitwise_and(
        {bitwise_right_shift({with_axes(plane, {2}), shifts_in_byte(width)}), (1 << width) - 1});
    const Value part = with_shape(fields, {bytes.size(0), length});
    codes = codes ? bitwise_or({codes, bitwise_left_shift({part, shift})}) : part;
  }
  return codes;
}

Values decompose_take(const Call& call) {
  const QuantizedOperands at(call.inputs.size(), call.attrs);
  const Value indices = flatten(call[0]);
  const auto rows_of = [&](int operand) { return take({call[operand], indices}); };
  // As (rows, groups, 1).
  const auto per_group = [&](int operand, int of_blocks) {
    Value x = cast(rows_of(operand), DType::float32);
    const Dims shape = {x.size(0), x.size(1), 1};
    if (of_blocks >= 0)
      x = in_parts(x, call[of_blocks].size(1)) *
          with_axes(cast(rows_of(of_blocks), DType::float32), {2});
    return with_shape(x, shape);
  };
  const Value codes = unpacked(rows_of(kCodes), call.attr("bits").integer());
  const Value steps = cast(in_parts(codes, call[kScales].size(1)), DType::float32) -
                      call.attr("zero_point").integer();
  Value y = steps * per_group(kScales, at.block_scales);
  if (at.offsets >= 0) y = y + per_group(at.offsets, at.block_offsets);
  return {
      with_shape(cast(y, call.attr("dtype").dtype()), joined(call[0].shape(), {codes.size(1)}))};
}

Types infer_matmul(Call& call) {
  const Dims matrix = matrix_shape(call);
  require_rank("an input", call[0], 1);
  require_kind("an input", call[0].dtype(), kFloat);
  const bool transposed = call.attr("transposed").flag();
  Type result = call[0].type();
  if (surely_differ(result.shape.back(), matrix[transposed]))
    fail(ErrorKind::value, "expected an input with ", matrix[transposed], " features, got shape ",
         result.shape);
  result.shape.back() = matrix[!transposed];
  return {result};
}

Values decompose_matmul(const Call& call) {
  Values operands = call.inputs;
  operands[0] = counting(call[kCodes].size(0));
  const Value matrix = quantized_take(operands, {{"bits", call.attr("bits")},
                                                 {"zero_point", call.attr("zero_point")},
                                                 {"two_level", call.attr("two_level")},
                                                 {"dtype", call[0].dtype()}});
  return {matmul({call[0], call.attr("transposed").flag() ? in_order(matrix, {1, 0}) : matrix})};
}

void refuse_gradient_of_matrix(const Backward& b) {
  if (std::any_of(b.wanted.begin() + kCodes, b.wanted.end(), std::identity()))
    fail(ErrorKind::type, "the scales and offsets of a quantised matrix have no gradient");
}

Values differentiate_quantized_matmul(const Backward& b) {
  refuse_gradient_of_matrix(b);
  Call adjoint = {b.op, b.inputs, b.attrs};
  adjoint.inputs[0] = b.cotangent();
  adjoint.attrs.set("transposed", !b.attr("transposed").flag());
  return emit(std::move(adjoint));
}

Values decompose_pack(const Call& call) {
  const int bits = call.attr("bits").integer();
  const Value codes = cast(call[0], DType::uint8);
  const Dims rows = codes.shape().slice(0, codes.rank() - 1);
  Values planes;
  for (int width : kPlaneWidths) {
    if (!(bits & width)) continue;
    const Value fields =
        bitwise_and({bitwise_right_shift({codes, plane_shift(bits, width)}), (1 << width) - 1});
    const Value bytes =
        with_shape(fields, joined(rows, {floor_div(codes.size(-1) * width, 8), 8 / width}));
    planes.push_back(sum({bitwise_left_shift({bytes, shifts_in_byte(width)})}, {{"axes", -1}}));
  }
  return {concat(planes, {{"axis", -1}})};
}

Types infer_quantize_groups(Call& call) {
  require_rank("a matrix", call[0], 2, 2);
  require_kind("a matrix", call[0].dtype(), kFloat);
  const Dim &rows = call[0].size(0), &length = call[0].size(1);
  const int64_t bytes = row_bytes(length, checked_bits(call)),
                group = call.attr("group_size").integer();
  if (group < 1 || length == 0 || length.value() % group != 0)
    fail(ErrorKind::value, "expected a 'group_size' that divides ", length, ", got ", group);
  return {{DType::uint8, {rows, bytes}}, {DType::float16, {rows, length.value() / group}}};
}

// The codes reach one step further below the zero point than above it. A scale may be negative, so
// that the element of largest magnitude gets that step.
Values decompose_quantize_groups(const Call& call) {
  const int half = 1 << (call.attr("bits").integer() - 1);
  const Dim groups = floor_div(call[0].size(1), call.attr("group_size").dim());
  const Value x = in_parts(cast(call[0], DType::float32), groups);
  const auto total = [](const Value& terms) { return reduce_keeping(sum, terms, 2); };
  const auto ratio = [](const Value& a, const Value& b) {
    return where({equal({b, 0}), 0, a / b});
  };
  const auto steps_for = [&](const Value& inverse_scale) {
    return clip({round({x * inverse_scale}), -half, half - 1});
  };
  const Value low = reduce_keeping(min, x, 2), high = reduce_keeping(max, x, 2);
  const Value extreme = where({less({high, -low}), low, high});

  Value scale, best_fit;
  for (float candidate : kScaleCandidates) {
    const Value steps = steps_for(ratio(-half * candidate, extreme));
    const Value correlation = total(steps * x), fitted = ratio(correlation, total(steps * steps));
    const Value fit = fitted * correlation;  // What this takes off the squared error.
    scale = scale ? where({less({best_fit, fit}), fitted, scale}) : fitted;
    best_fit = best_fit ? maximum({best_fit, fit}) : fit;
  }
  const Value stored = cast(scale, DType::float16);
  const Value codes = steps_for(ratio(1, cast(stored, DType::float32))) + half;
  return {pack_codes({with_shape(cast(codes, DType::uint8), call[0].shape())},
                     {{"bits", call.attr("bits")}}),
          with_shape(stored, {x.size(0), groups})};
}

std::vector<AttrSpec> matrix_attributes(std::vector<AttrSpec> more) {
  more.insert(more.begin(),
              {{"bits", integer}, {"zero_point", integer, 0}, {"two_level", flag, false}});
  return more;
}

}  // namespace

QuantizedOperands::QuantizedOperands(int operand_count, const Attrs& attrs) {
  const bool two_level = attrs["two_level"].flag();
  int next = kScales + 1;
  if (two_level) block_scales = next++;
  if (operand_count > next) offsets = next++;
  if (two_level && offsets != kAbsent) block_offsets = next++;
  if (operand_count != next)
    fail(ErrorKind::type, "expected ", next, " tensors, got ", operand_count);
}

const Op quantized_matmul({
    .name = "quantized_matmul",
    .inputs = {3, 6},
    .attributes = matrix_attributes({{"transposed", flag, true},
                                     {"round_activations", flag, false}}),
    .infer = infer_matmul,
    .decompose = decompose_matmul,
    .gradient = differentiate_quantized_matmul,
    .is_public = true,
});

const Op quantized_take({
    .name = "quantized_take",
    .inputs = {3, 6},
    .attributes = matrix_attributes({{"dtype", dtype, DType::float32}}),
    .infer = [](Call& call) -> Types {
      const Dim length = matrix_shape(call)[1];
      require_kind("a result", call.attr("dtype").dtype(), kFloat);
      call.inputs[0] = as_indices(call[0]);
      return {{call.attr("dtype").dtype(), joined(call[0].shape(), {length})}};
    },
    .decompose = decompose_take,
    .is_public = true,
});

const Op pack_codes({
    .name = "pack_codes",
    .inputs = {1},
    .attributes = {{"bits", integer}},
    .infer = [](Call& call) -> Types {
      require_rank("codes", call[0], 1);
      require_kind("codes", call[0].dtype(), kInteger);
      Dims shape = call[0].shape();
      shape.back() = row_bytes(shape.back(), checked_bits(call));
      return {{DType::uint8, shape}};
    },
    .decompose = decompose_pack,
    .is_public = true,
});

const Op quantize_groups({
    .name = "quantize_groups",
    .inputs = {1},
    .attributes = {{"bits", integer}, {"group_size", integer, 32}},
    .infer = infer_quantize_groups,
    .decompose = decompose_quantize_groups,
    .is_public = true,
});

}  // namespace alnico::ops
