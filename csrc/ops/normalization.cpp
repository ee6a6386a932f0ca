#include "ops/normalization.h"

#include "ir/builder.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/reduction.h"

namespace alnico::ops {

using enum Attr::Kind;

namespace {

Shape all_but_channels(const Value& x) {
  Shape axes = axis_range(0, x.rank());
  axes.erase(1);
  return axes;
}

Value per_channel(const Value& vector, const Value& x) {
  return expand_dims({vector}, {{"axes", axis_range(1, x.rank() - 1)}});
}

// Checks that the inputs from `first` on have one number for each channel.
Type infer_channelwise(Call& call, int first) {
  require_rank("an input", call[0], 2);
  for (int i = first; i < call.inputs.size(); ++i) {
    if (call[i].rank() != 1 || surely_differ(call[i].size(0), call[0].size(1))) {
      fail(ErrorKind::value, "expected statistics and weights of shape (", call[0].size(1),
           ",), got ", call[i].shape());
    }
  }
  return {call.promote(kFloat), call[0].shape()};
}

void require_cotangent(const Call& call) {
  if (shapes_differ(call[1].shape(), call[0].shape()))
    fail(ErrorKind::value, "expected a gradient of shape ", call[0].shape(), ", got ",
         call[1].shape());
}

// x with mean 0 and variance 1 along the trailing axes, and what it was divided by.
std::pair<Value, Value> standardize(const Call& call, const Shape& axes) {
  // Centring first keeps the variance from cancelling when the mean is large. Centring again
  // removes the mean's own rounding, which a small deviation would magnify.
  const Value rough = call[0] - reduce_keeping(mean, call[0], axes);
  const Value centered = rough - reduce_keeping(mean, rough, axes);
  const Value deviation =
      sqrt({reduce_keeping(mean, centered * centered, axes) + call.attr("eps").real()});
  return {centered / deviation, deviation};
}

Values decompose_layer_norm_gradient(const Call& call) {
  const int axis = call.attr("axis").integer();
  const Shape row = axis_range(axis, call[0].rank());
  const auto [unit, deviation] = standardize(call, row);
  const Value g = call.inputs.size() > 2 ? call[1] * call[2] : call[1];
  const Attrs down = {{"axes", axis_range(0, axis)}};
  return {
      (g - reduce_keeping(mean, g, row) - unit * reduce_keeping(mean, g * unit, row)) / deviation,
      sum({call[1] * unit}, down), sum({call[1]}, down)};
}

Values differentiate_layer_norm(const Backward& b) {
  const Value &g = b.cotangent(), x = spread_to(b[0], g.shape());
  const int row_rank = b[0].rank() - b.attr("axis").integer();
  const Attrs attrs = {{"axis", -row_rank}, {"eps", b.attr("eps")}};
  if (b.inputs.size() == 1) return {layer_norm_gradient({x, g}, attrs)};
  if (std::all_of(b.inputs.begin() + 1, b.inputs.end(),
                  [&](const Value& v) { return v.rank() <= row_rank; }))
    return emit({&layer_norm_gradient, {x, g, b[1]}, attrs});
  return {layer_norm_gradient({x, g * b[1]}, attrs), g * layer_norm({x}, attrs), g};
}

Values decompose_batch_norm_gradient(const Call& call) {
  const Value &x = call[0], &g = call[1], scale = 1 / sqrt({call[3] + call.attr("eps").real()});
  const Attrs down = {{"axes", all_but_channels(x)}};
  const Dim count = product(select(x.shape(), all_but_channels(x)));
  const Value centered = x - per_channel(call[2], x);
  const Value of_bias = sum({g}, down), of_weight = sum({g * centered}, down) * scale;
  const Value of_x =
      (g - per_channel(of_bias / count, x) - centered * per_channel(of_weight * scale / count, x)) *
      per_channel(call.inputs.size() > 4 ? scale * call[4] : scale, x);
  return {of_x, of_weight, of_bias};
}

Values differentiate_batch_norm_training(const Backward& b) {
  const Value& x = b[0];
  Values operands = {x, b.cotangent() ? b.cotangent() : zeros_like(x), b.results[1], b.results[2]};
  if (b.inputs.size() > 1) operands.push_back(b[1]);
  Values found = emit({&batch_norm_gradient, operands, b.attrs});
  const Dim count = product(select(x.shape(), all_but_channels(x)));
  if (b.cotangents[1]) found[0] = found[0] + per_channel(b.cotangents[1] / count, x);
  if (b.cotangents[2])
    found[0] =
        found[0] + (x - per_channel(b.results[1], x)) * per_channel(b.cotangents[2] * 2 / count, x);
  return found;
}

}  // namespace

const Op layer_norm({
    .name = "layer_norm",
    .inputs = {1, 3},
    .attributes = {{"axis", integer, -1}, {"eps", real, 1e-5}},
    .infer =
        [](Call& call) {
          call.axis(call[0].rank());
          return infer_elementwise<kFloat>(call);
        },
    .decompose = [](const Call& call) -> Values {
      Value y = standardize(call, axis_range(call.attr("axis").integer(), call[0].rank())).first;
      if (call.inputs.size() > 1) y = y * call[1];
      return {call.inputs.size() > 2 ? y + call[2] : y};
    },
    .gradient = differentiate_layer_norm,
    .is_public = true,
});

const Op layer_norm_gradient({
    .name = "layer_norm_gradient",
    .inputs = {2, 3},
    .attributes = {{"axis", integer, -1}, {"eps", real, 1e-5}},
    .infer = [](Call& call) -> Types {
      const Type whole{call.promote(kFloat), call[0].shape()};
      const Type row{whole.dtype, whole.shape.slice(call.axis(whole.rank()), whole.rank())};
      require_cotangent(call);
      if (call.inputs.size() > 2) call.inputs[2] = spread_to(call[2], row.shape);
      return {whole, row, row};
    },
    .decompose = decompose_layer_norm_gradient,
    .is_public = true,
});

const Op batch_norm({
    .name = "batch_norm",
    .inputs = {3, 5},
    .attributes = {{"eps", real, 1e-5}},
    .infer = [](Call& call) -> Types { return {infer_channelwise(call, 1)}; },
    .decompose = [](const Call& call) -> Values {
      const Value &x = call[0], weight = call.inputs.size() > 3 ? call[3] : Value(1);
      const Value scale = weight / sqrt({call[2] + call.attr("eps").real()});
      const Value y = (x - per_channel(call[1], x)) * per_channel(scale, x);
      return {call.inputs.size() > 4 ? y + per_channel(call[4], x) : y};
    },
    .is_public = true,
});

const Op channel_moments({
    .name = "channel_moments",
    .inputs = {1},
    .infer = [](Call& call) -> Types {
      const Type vector{infer_channelwise(call, 1).dtype, {call[0].size(1)}};
      return {vector, vector};
    },
    .decompose = [](const Call& call) -> Values {
      const Attrs down = {{"axes", all_but_channels(call[0])}};
      const Value middle = mean({call[0]}, down), centered = call[0] - per_channel(middle, call[0]);
      return {middle, mean({centered * centered}, down)};
    },
    .is_public = true,
});

const Op batch_norm_training({
    .name = "batch_norm_training",
    .inputs = {1, 3},
    .attributes = {{"eps", real, 1e-5}},
    .infer = [](Call& call) -> Types {
      const Type whole = infer_channelwise(call, 1), vector{whole.dtype, {whole.shape[1]}};
      if (product(select(whole.shape, all_but_channels(call[0]))) == 1)
        fail(ErrorKind::value, "expected more than one value for each channel, got shape ",
             whole.shape);
      return {whole, vector, vector};
    },
    .decompose = [](const Call& call) -> Values {
      const Values moments = emit({&channel_moments, {call[0]}});
      Values operands = {call[0], moments[0], moments[1]};
      operands.append(call.inputs.slice(1, call.inputs.size()));
      return {batch_norm(operands, call.attrs), moments[0], moments[1]};
    },
    .gradient = differentiate_batch_norm_training,
    .is_public = true,
});

const Op batch_norm_gradient({
    .name = "batch_norm_gradient",
    .inputs = {4, 5},
    .attributes = {{"eps", real, 1e-5}},
    .infer = [](Call& call) -> Types {
      const Type whole = infer_channelwise(call, 2), vector{whole.dtype, {whole.shape[1]}};
      require_cotangent(call);
      return {whole, vector, vector};
    },
    .decompose = decompose_batch_norm_gradient,
    .is_public = true,
});

}  // namespace alnico::ops
