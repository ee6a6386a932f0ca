#include "ir/builtin.h"

namespace alnico::ops {

using enum Attr::Kind;

const Op placeholder({
    .name = "placeholder",
    .inputs = {0},
    .attributes =
        {{"name", text}, {"dtype", dtype}, {"shape", integers}, {"invariant", flag, false}},
    .infer = [](Call& call) -> Types {
      return {{call.attr("dtype").dtype(), call.attr("shape").dims()}};
    },
    .is_public = true,
});

const Op constant({
    .name = "constant",
    .inputs = {0},
    .attributes = {{"value", tensor}},
    .infer = [](Call& call) -> Types {
      const Tensor& value = call.attr("value").tensor();
      return {{value.dtype(), to_dims(value.shape())}};
    },
    .is_public = true,
});

const Op astype({
    .name = "astype",
    .inputs = {1},
    .attributes = {{"dtype", dtype}},
    .infer = [](Call& call) -> Types {
      const DType target = call.attr("dtype").dtype();
      if (is_kind(call[0].dtype(), kComplex) && is_kind(target, kReal)) {
        fail(ErrorKind::type, "converting ", call[0].dtype(), " to ", target,
             " would drop the imaginary part; use real or abs");
      }
      if (call[0].is_literal()) call.inputs[0] = cast(call[0], target);  // Without rounding twice.
      return {{target, call[0].shape()}};
    },
    .gradient = [](const Backward& b) { return b.cotangents; },
    .elementwise = true,
    .is_public = true,
});

const Op sizes({
    .name = "sizes",
    .inputs = {0},
    .attributes = {{"values", integers}, {"shape", integers}},
    .infer = [](Call& call) -> Types {
      const Shape shape = call.attr("shape").integers();
      const int count = call.attr("values").dims().size();
      if (element_count(shape) != count)
        fail(ErrorKind::value, count, " values do not fill shape ", shape);
      return {{DType::int64, to_dims(shape)}};
    },
    .decompose = [](const Call& call) -> Values {
      const Shape values = call.attr("values").integers();
      return {Tensor::from_host(DType::int64, call.attr("shape").integers(), values.data())};
    },
    .is_public = true,
});

const Op depends({
    .name = "depends",
    .inputs = {1, Op::kAnyCount},
    .infer = [](Call& call) -> Types { return {call[0].type()}; },
    .decompose = [](const Call& call) -> Values { return {call[0]}; },
    .gradient = [](const Backward& b) { return b.cotangents; },
    .is_public = true,
});

}  // namespace alnico::ops
