#include "ops/sets.h"

#include "ops/arrange.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/manipulation.h"
#include "ops/scan.h"
#include "ops/sorting.h"

namespace alnico::ops {
namespace {

// The order that sorts a vector, with complex numbers by their real and then imaginary parts.
Value order_of(const Value& x) {
  if (!is_kind(x.dtype(), kComplex)) return argsort({x});
  const Value order = argsort({imag_part({x})});
  return take({order, argsort({take({real_part({x}), order})})});
}

// The runs of equal elements in a sorted vector.
struct Runs {
  explicit Runs(const Value& sorted) {
    const Value changes = not_equal({between(sorted, 0, 1, {}), between(sorted, 0, {}, -1)});
    const Dims before = {alnico::min(sorted.size(0), 1)};
    is_start = with_shape(pad({changes, true}, {{"before", before}, {"after", 0}}), sorted.shape());
  }

  Value starts() const { return flatten(argwhere({is_start})); }
  Value lengths(const Value& starts) const {
    return diff({pad({starts, is_start.size(0)}, {{"before", 0}, {"after", 1}})});
  }
  // The run of each element of the vector that `order` sorted.
  Value labels(const Value& order) const {
    return scatter({order, order, cumulative_sum({is_start}) - 1}, {{"axis", 0}});
  }

  Value is_start;
};

Values decompose_isin(const Call& call) {
  Value x = call[0], members = flatten(call[1]);
  if (members.size(0) == 0) return {full({false}, {{"shape", x.shape()}})};
  if (is_kind(x.dtype(), kComplex)) {  // These cannot be searched, but their runs' labels can.
    const Value both = concat({members, flatten(x)}), order = order_of(both);
    const Value labels = Runs(take({both, order})).labels(order);
    const Dim count = members.size(0);
    members = slice({labels}, {{"axis", 0}, {"stop", count}});
    x = with_shape(slice({labels}, {{"axis", 0}, {"start", count}}), x.shape());
  }
  const Value sorted = sort({members});
  return {equal({x, take({sorted, minimum({searchsorted({sorted, x}), sorted.size(0) - 1})})})};
}

}  // namespace

const Op isin({
    .name = "isin",
    .inputs = {2},
    .infer = [](Call& call) -> Types {
      call.promote();
      return {{DType::bool_, call[0].shape()}};
    },
    .decompose = decompose_isin,
    .is_public = true,
});

const Op unique_counts({
    .name = "unique_counts",
    .inputs = {1},
    .decompose = [](const Call& call) -> Values {
      const Value x = flatten(call[0]);
      const Value sorted = is_kind(x.dtype(), kComplex) ? take({x, order_of(x)}) : sort({x});
      const Runs runs(sorted);
      const Value starts = runs.starts();
      return {take({sorted, starts}), runs.lengths(starts)};
    },
    .is_public = true,
});

const Op unique_all({
    .name = "unique_all",
    .inputs = {1},
    .decompose = [](const Call& call) -> Values {
      const Value x = flatten(call[0]), order = order_of(x), sorted = take({x, order});
      const Runs runs(sorted);
      const Value starts = runs.starts();
      return {take({sorted, starts}), take({order, starts}),
              with_shape(runs.labels(order), call[0].shape()), runs.lengths(starts)};
    },
    .is_public = true,
});

}  // namespace alnico::ops
