#include "ops/reduction.h"

#include "ops/elementwise.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

template <Kinds kinds, bool has_identity>
Types infer_reduction(Call& call) {
  Type result{call.promote(kinds), {}};
  const Dims& shape = call[0].shape();
  Shape axes = call.axes(shape.size());
  std::ranges::sort(axes);
  call.attrs.set("axes", axes);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!axes.contains(axis)) {
      result.shape.push_back(shape[axis]);
    } else if (!has_identity && shape[axis] == 0) {
      fail(ErrorKind::value, "cannot reduce the empty axis ", axis, " of shape ", shape);
    } else if (call.attr("keepdims").flag()) {
      result.shape.push_back(1);
    }
  }
  return {result};
}

OpRecord reduction(std::string_view name, Types (*infer)(Call&),
                   Values (*decompose)(const Call&) = nullptr) {
  return {.name = name,
          .inputs = {1},
          .attributes = {{"axes", integers, Attr()}, {"keepdims", flag, false}},
          .infer = infer,
          .decompose = decompose};
}

}  // namespace

const Op sum = reduction("sum", infer_reduction<kNumeric, true>);
const Op prod = reduction("prod", infer_reduction<kNumeric, true>);
const Op max = reduction("max", infer_reduction<kOrdered, false>);
const Op min = reduction("min", infer_reduction<kOrdered, false>);

const Op mean = reduction("mean", infer_reduction<kInexact, true>, [](const Call& call) -> Values {
  const Dim count = product(select(call[0].shape(), call.attr("axes").integers()));
  return {sum({call[0]}, call.attrs) / count};
});

}  // namespace alnico::ops
