#include "ops/normalization.h"

#include "ops/elementwise.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace alnico::ops {

using enum Attr::Kind;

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
      const Shape axes = axis_range(call.attr("axis").integer(), call[0].rank());
      // Centring first keeps the variance from cancelling when the mean is large.
      const Value centered = call[0] - reduce_keeping(mean, call[0], axes);
      const Value variance = reduce_keeping(mean, centered * centered, axes);
      Value y = centered / sqrt({variance + call.attr("eps").real()});
      if (call.inputs.size() > 1) y = y * call[1];
      return {call.inputs.size() > 2 ? y + call[2] : y};
    },
});

const Op batch_norm({
    .name = "batch_norm",
    .inputs = {3, 5},
    .attributes = {{"eps", real, 1e-5}},
    .infer = [](Call& call) -> Types {
      require_rank("an input", call[0], 2);
      for (int i = 1; i < call.inputs.size(); ++i) {
        if (call[i].rank() != 1 || surely_differ(call[i].size(0), call[0].size(1))) {
          fail(ErrorKind::value, "expected statistics and weights of shape (", call[0].size(1),
               ",), got ", call[i].shape());
        }
      }
      return {{call.promote(kFloat), call[0].shape()}};
    },
    .decompose = [](const Call& call) -> Values {
      const auto per_channel = [&](const Value& vector) {
        return expand_dims({vector}, {{"axes", axis_range(1, call[0].rank() - 1)}});
      };
      const Value weight = call.inputs.size() > 3 ? call[3] : Value(1);
      const Value scale = weight / sqrt({call[2] + call.attr("eps").real()});
      const Value y = (call[0] - per_channel(call[1])) * per_channel(scale);
      return {call.inputs.size() > 4 ? y + per_channel(call[4]) : y};
    },
});

}  // namespace alnico::ops
