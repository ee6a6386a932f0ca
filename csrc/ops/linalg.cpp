#include "ops/linalg.h"

namespace alnico::ops {

Dims matmul_shape(const Dims& a, const Dims& b) {
  const int a_batch = std::max(a.size() - 2, 0), b_batch = std::max(b.size() - 2, 0);
  if (a.empty() || b.empty() || surely_differ(a.back(), b[b_batch])) {
    fail(ErrorKind::value, "cannot multiply shapes ", a, " and ", b);
  }
  Dims shape = broadcast_shapes(a.slice(0, a_batch), b.slice(0, b_batch));
  if (a.size() > 1) shape.push_back(a[a_batch]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

const Op matmul({
    .name = "matmul",
    .inputs = {2},
    .infer = [](Call& call) -> Types {
      return {{call.promote(kNumeric), matmul_shape(call[0].shape(), call[1].shape())}};
    },
});

}  // namespace alnico::ops
