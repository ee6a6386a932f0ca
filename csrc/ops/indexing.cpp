#include "ops/indexing.h"

namespace alnico::ops {

using enum Attr::Kind;

const Op take({
    .name = "take",
    .inputs = {2},
    .attributes = {{"axis", integer, 0}},
    .infer = [](Call& call) -> Types {
      require_kind("indices", call[1].dtype(), kInteger);
      call.inputs[1] = cast(call[1], DType::int64);
      const Dims& source = call[0].shape();
      const int axis = call.axis(source.size());
      Dims shape = source.slice(0, axis);
      shape.append(call[1].shape());
      shape.append(source.slice(axis + 1, source.size()));
      return {{call[0].dtype(), shape}};
    },
});

}  // namespace alnico::ops
