#include "ops/creation.h"

#include "ops/shape.h"

namespace alnico::ops {

using enum Attr::Kind;

const Op iota({
    .name = "iota",
    .inputs = {0},
    .attributes = {{"count", integer}},
    .infer = [](Call& call) -> Types { return {{DType::int64, {call.attr("count").dim()}}}; },
});

const Op full({
    .name = "full",
    .inputs = {1},
    .attributes = {{"shape", integers}, {"dtype", dtype, Attr()}},
    .infer = [](Call& call) -> Types {
      require_rank("a value", call[0], 0, 0);
      const Attr& wanted = call.attr("dtype");
      call.inputs[0] = cast(call[0], wanted.is_none() ? call[0].dtype() : wanted.dtype());
      call.attrs.set("dtype", Attr());
      return {{call[0].dtype(), call.attr("shape").dims()}};
    },
    .decompose = [](const Call& call) -> Values {
      return {copy({broadcast_to({call[0]}, {{"shape", call.attr("shape")}})})};
    },
});

const Op read_size({
    .name = "read_size",
    .inputs = {1},
    .infer = [](Call& call) -> Types {
      require_kind("a size", call[0].dtype(), kInteger);
      require_rank("a size", call[0], 0, 0);
      call.inputs[0] = cast(call[0], DType::int64);
      return {{DType::bool_, {Dim::fresh(), 0}}};
    },
    .dynamic = true,
});

}  // namespace alnico::ops
