#include "ops/norms.h"

#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/normalization.h"
#include "ops/options.h"
#include "ops/reduction.h"

namespace alnico::ops {

using enum Attr::Kind;

const Op group_norm({
    .name = "group_norm",
    .inputs = {1, 3},
    .attributes = {{"groups", integer}, {"eps", real, 1e-5}},
    .infer = [](Call& call) -> Types {
      require_rank("an input", call[0], 2);
      const Dim &channels = call[0].size(1), &groups = call.attr("groups").dim();
      if (surely_less(groups, 1) || surely_differ(channels % groups, 0))
        fail(ErrorKind::value, "cannot split ", channels, " channels into ", groups, " groups");
      for (int i = 1; i < call.inputs.size(); ++i) {
        if (call[i].rank() > 0) require_shape("a weight and a bias", call[i], {channels});
      }
      return {{call.promote(kFloat), call[0].shape()}};
    },
    .decompose = [](const Call& call) -> Values {
      const Value& x = call[0];
      const Dim& groups = call.attr("groups").dim();
      const Dim length = floor_div(product(x.shape().slice(1, x.rank())), groups);
      const Value rows = with_shape(x, {x.size(0), groups, length});
      Value y = with_shape(layer_norm({rows}, {{"eps", call.attr("eps")}}), x.shape());
      if (call.inputs.size() > 1) y = y * along(call[1], 1, x.rank());
      return {call.inputs.size() > 2 ? y + along(call[2], 1, x.rank()) : y};
    },
    .is_public = true,
});

const Op rms_norm({
    .name = "rms_norm",
    .inputs = {1, 2},
    .attributes = {{"axis", integer, -1}, {"eps", real, Attr()}},
    .infer =
        [](Call& call) {
          call.axis(call[0].rank());
          const Types results = infer_elementwise<kFloat>(call);
          if (call.attr("eps").is_none())
            call.attrs.set("eps", results[0].dtype == DType::float64 ? 0x1p-52 : 0x1p-23);
          return results;
        },
    .decompose = [](const Call& call) -> Values {
      const Value& x = call[0];
      const Shape axes = axis_range(call.attr("axis").integer(), x.rank());
      const Value y = x * (1 / sqrt({reduce_keeping(mean, x * x, axes) + call.attr("eps").real()}));
      return {call.inputs.size() > 1 ? y * call[1] : y};
    },
    .is_public = true,
});

}  // namespace alnico::ops
