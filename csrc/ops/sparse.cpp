#include "ops/sparse.h"

#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/linalg.h"
#include "ops/options.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

void make_indices(Call& call, int operand) {
  require_kind("indices", call[operand].dtype(), kInteger);
  call.inputs[operand] = cast(call[operand], DType::int64);
}

Types infer_sparse_matmul(Call& call) {
  require_rank("values", call[0], 1, 1);
  require_rank("a dense matrix", call[3], 2, 2);
  for (int i : {1, 2}) {
    require_shape("indices", call[i], call[0].shape());
    make_indices(call, i);
  }
  const DType type = promote(call[0].dtype(), call[3].dtype());
  require_kind("operands", type, kNumeric);
  for (int i : {0, 3}) call.inputs[i] = cast(call[i], type);
  return {{type, {call.attr("count").dim(), call[3].size(1)}}};
}

Values decompose_sparse_matmul(const Call& call) {
  const Value& x = call[3];
  const Value zeros = spread_to(cast(0, x.dtype()), {call.attr("count").dim(), x.size(1)});
  const Value terms = with_axes(call[0], {1}) * take({x, call[2]});
  return {index_reduce({zeros, call[1], terms}, {{"axis", 0}, {"reduce", Reduce::sum}})};
}

Values sparse_matmul_gradient(const Backward& call) {
  const Value &rows = call[1], &columns = call[2], &x = call[3], &g = call.cotangent();
  return {vecdot({take({x, columns}), take({g, rows})}),
          {},
          {},
          sparse_matmul({conj({call[0]}), columns, rows, g}, {{"count", x.size(0)}})};
}

}  // namespace

const Op sparse_matmul({
    .name = "sparse_matmul",
    .inputs = {4},
    .attributes = {{"count", integer}},
    .infer = infer_sparse_matmul,
    .decompose = decompose_sparse_matmul,
    .gradient = sparse_matmul_gradient,
    .is_public = true,
});

const Op expand_offsets({
    .name = "expand_offsets",
    .inputs = {1},
    .attributes = {{"count", integer}},
    .infer = [](Call& call) -> Types {
      require_rank("offsets", call[0], 1, 1);
      make_indices(call, 0);
      return {{DType::int64, {call.attr("count").dim()}}};
    },
    .is_public = true,
});

}  // namespace alnico::ops
