#include "ops/convolution.h"

#include "ops/arrange.h"
#include "ops/gradient.h"
#include "ops/linalg.h"
#include "ops/window.h"

namespace alnico::ops {
namespace {

// One matrix product per group, with a column for each window.
Values decompose_conv(const Call& call) {
  const Value& weight = call[1];
  Call canonical = call;
  const Dims result = conv_shape(canonical, weight.shape());
  const Value columns = conv_columns(call[0], weight.shape(), call.attrs, result);
  const Dim groups = columns.size(1);
  const Value filters = reshape(
      {weight}, {{"shape", Dims{groups, floor_div(weight.size(0), groups), columns.size(2)}}});
  return {with_shape(matmul({filters, columns}), result)};
}

}  // namespace

Dims conv_shape(Call& call, const Dims& weight) {
  const Value& x = call[0];
  require_rank("an input", x, 3, 5);
  const int64_t groups = call.attr("groups").integer();
  if (weight.size() != x.rank() || groups < 1 || surely_differ(weight[1] * groups, x.size(1)) ||
      surely_differ(weight[0] % groups, 0)) {
    fail(ErrorKind::value, "a weight of shape ", weight, " with groups=", groups,
         " does not fit an input of shape ", x.shape());
  }
  Dims shape = window_shape(call, weight.slice(2, weight.size()), false);
  shape[1] = weight[0];
  return shape;
}

const Op conv({
    .name = "conv",
    .inputs = {2},
    .attributes = conv_attributes({}),
    .infer = [](Call& call) -> Types {
      return {{call.promote(kNumeric), conv_shape(call, call[1].shape())}};
    },
    .decompose = decompose_conv,
    .gradient = [](const Backward& b) -> Values {
      // The input's comes last, so that it can take the memory that the weight's frees.
      const Value of_weight =
          weight_gradient_of_conv(b[1].shape(), conjugate(b[0]), b.cotangent(), b.attrs);
      return {input_gradient_of_conv(b[0].shape(), b.cotangent(), conjugate(b[1]), b.attrs),
              of_weight};
    },
    .is_public = true,
});

}  // namespace alnico::ops
