// Products with matrices of 4-bit and 8-bit codes. MPSGraph's dequantisation stands directly before
// its product, where it has the best chance of fusing the two.
#include "backends/metal/lower/matmul.h"
#include "ops/quantized_matrix.h"

namespace alnico::metal {
namespace {

using At = ops::QuantizedOperands;

constexpr int kNibbleBits = 4;

// (rows, n) as (rows, parts, n / parts).
Term in_parts(const Term& x, int64_t parts) {
  return reshape(x, {x.shape[0], parts, x.shape[1] / parts});
}

// Each row of x in as many runs as `factors` has columns, times those.
Term scaled(const Term& x, const Term& factors) {
  const int64_t runs = factors.shape[1];
  return reshape(in_parts(x, runs) * in_parts(factors, runs), x.shape);
}

// The scales or the offsets of the groups, in float32.
Term per_group(const Site& site, int values, int block_factors) {
  const Term x = cast(site[values], DType::float32);
  return block_factors == At::kAbsent ? x : scaled(x, cast(site[block_factors], DType::float32));
}

// A byte for each code.
Term unpacked(const Term& bytes, int bits) {
  if (bits != kNibbleBits) return bytes;
  const Term column = in_parts(bytes, bytes.shape[1]);
  const Term pairs = concat({column & 0xf, ALNICO_BINARY(bitwiseRightShift)(column, bits)}, 2);
  return reshape(pairs, {bytes.shape[0], 2 * bytes.shape[1]});
}

// (codes - zero_point) * scales, in the type of the scales.
Term dequantized(const Site& site, const Term& scales) {
  const Term& bytes = site[At::kCodes];
  const int bits = site.attr("bits").integer();
  const int64_t zero_point = site.attr("zero_point").integer();
#if ALNICO_HAS_SDK(15)
  const SEL with_groups = @selector(dequantizeTensor:scaleTensor:zeroPointTensor:dataType:name:);
  if (@available(macOS 15.0, *)) {
    if (!site.lowering.is_for_package() && [bytes.graph respondsToSelector:with_groups]) {
      MPSGraphTensor* nibbles = bits == kNibbleBits ? site.lowering.as_nibbles(bytes) : nil;
      const MPSDataType type = nibbles ? MPSDataTypeUInt4 : MPSDataTypeUInt8;
      return scales.with(
          [bytes.graph dequantizeTensor : nibbles
               ? nibbles
               : unpacked(bytes, bits)
                     .tensor scaleTensor : scales.tensor zeroPointTensor :
                 [bytes.graph constantWithScalar:zero_point
                                        dataType:type] dataType : to_mps(scales.dtype) name : nil],
          Shape { bytes.shape[0], bytes.shape[1] * 8 / bits });
    }
  }
#endif
  return scaled(cast(unpacked(bytes, bits), scales.dtype) - zero_point, scales);
}

Terms lower(const Site& site) {
  const At at(site.inputs.size(), site.call.attrs);
  const int64_t length = site[0].shape.back();
  const Term x = reshape(site[0], {site[0].size() / length, length});
  const Term wide = cast(x, DType::float32);
  // The weights are rounded to a half type only if the caller's precision allows it.
  const Term& operand = site.attr("round_activations").flag() ? x : wide;
  const Term scales = cast(per_group(site, At::kScales, at.block_scales), operand.dtype);
  const Term y = multiply(site, operand, transpose(dequantized(site, scales), {1, 0}));
  if (at.offsets == At::kAbsent) return {cast(y, x.dtype)};

  // A group's offset multiplies the sum of the activations in that group.
  const int64_t groups = scales.shape[1];
  const Term sums = reshape(reduce(Reduce::sum, in_parts(wide, groups), 2), {x.shape[0], groups});
  const Term offsets = transpose(per_group(site, at.offsets, at.block_offsets), {1, 0});
  return {cast(cast(y, DType::float32) + multiply(site, sums, offsets), x.dtype)};
}

// The decomposition takes the rest, with the guards of an ordinary product.
bool accepts(const Call& call) {
  constexpr int kMostSafeRank = 4;  // See `Term::hides_unit_axes`.
  const int64_t bits = call.attr("bits").integer();
  const Dims matrix = {call[At::kCodes].size(0), call[0].size(-1)};
  return (bits == kNibbleBits || bits == 8) && call.attr("transposed").flag() &&
         call[0].rank() <= kMostSafeRank && all_known(matrix) &&
         matrix[1].value() < kFirstBadDepth && refusal(Type{DType::float32, matrix}).empty();
}

const Registration quantized_operations = {
    {ops::quantized_matmul, {.lower = lower, .takes_halves = true, .accepts = accepts}},
};

}  // namespace
}  // namespace alnico::metal
