// Convolutions and their transposes, in any layout and with padding by name.
#include "ops/arrange.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/manipulation.h"
#include "ops/options.h"
#include "ops/padding.h"
#include "ops/sliding.h"
#include "ops/window_placement.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

Value with_bias(const Value& y, const Call& call) {
  if (call.inputs.size() < 3) return y;
  if (surely_differ(product(call[2].shape()), y.size(1)))
    fail(ErrorKind::value, "expected a bias of shape (", y.size(1), ",), got ", call[2].shape());
  return y + with_shape(call[2], joined({y.size(1)}, Dims(y.rank() - 2, 1)));
}

Values decompose_convolution(const Call& call) {
  const int rank = spatial_rank(call.attrs);
  const NamedLayout layout = data_layout(call.attrs, rank);
  Value x = layout.to_standard("an input", call[0]);
  Value weight = weight_layout(call.attrs, rank, "oi").to_standard("a weight", call[1]);
  WindowPlacement placement(call.attrs, spatial_sizes(weight), spatial_sizes(x));
  Dim groups = call.attr("groups").dim();
  if (call.attr("depthwise").flag()) {
    groups = weight.size(1);
    weight = with_shape(swapaxes({weight}, {{"first", 0}, {"second", 1}}),
                        joined({groups * weight.size(0), 1}, placement.kernel));
  }
  if (!call.attr("offsets").is_none())
    x = placement.take_padding(x, call.attrs, 0, Boundary::constant);
  const Value y = conv({x, weight}, placement.with({{"groups", groups}}));
  return {layout.from_standard(with_bias(y, call))};
}

Values decompose_transposed_convolution(const Call& call) {
  const int rank = spatial_rank(call.attrs);
  const NamedLayout layout = data_layout(call.attrs, rank);
  const Value x = layout.to_standard("an input", call[0]);
  const Value weight = weight_layout(call.attrs, rank, "io").to_standard("a weight", call[1]);

  // The padding is that of the convolution which this undoes, from the result to x.
  const bool has_size = !call.attr("output_size").is_none();
  Dims sizes = has_size ? per_axis(call.attrs, "output_size", rank, 1)
                        : per_axis(call.attrs, "strides", rank, 1);
  for (int i = 0; !has_size && i < rank; ++i) sizes[i] = sizes[i] * x.size(i + 2);
  const WindowPlacement placement(call.attrs, spatial_sizes(weight), sizes);

  Dims extra = per_axis(call.attrs, "output_padding", rank, 0);
  if (has_size || placement.padding >= Padding::same) {
    if (extra != Dims(rank))
      fail(ErrorKind::value, "'output_padding' goes with neither 'output_size' nor 'same' padding");
    for (int i = 0; i < rank; ++i) {
      extra[i] =
          sizes[i] + placement.before[i] + placement.after[i] - placement.reach(i, x.size(i + 2));
      if (surely_less(extra[i], 0) || surely_less(placement.strides[i] - 1, extra[i])) {
        fail(ErrorKind::value, "a convolution of size ", sizes, " would not give size ",
             spatial_sizes(x));
      }
    }
  }
  const Value y = conv_transpose(
      {x, weight}, placement.with({{"groups", call.attr("groups")}, {"output_padding", extra}}));
  return {layout.from_standard(with_bias(y, call))};
}

}  // namespace

const Op convolution = windowed("convolution", {2, 3}, decompose_convolution,
                                {{"weight_layout", text, Attr()},
                                 {"groups", integer, 1},
                                 {"offsets", integers, Attr()},
                                 {"depthwise", flag, false}});

const Op transposed_convolution =
    windowed("transposed_convolution", {2, 3}, decompose_transposed_convolution,
             {{"weight_layout", text, Attr()},
              {"groups", integer, 1},
              {"output_padding", integers, Dims{0}},
              {"output_size", integers, Attr()}});

}  // namespace alnico::ops
