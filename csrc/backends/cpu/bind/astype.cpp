#include "backends/cpu/bind/tiles.h"
#include "ir/builtin.h"

namespace alnico::cpu {
namespace {

template <class To>
struct Convert {
  To operator()(auto x) const { return convert<To>(x); }
};

TileFunction find_conversion(DType source, const Attrs& attrs) {
  return visit_dtype(source, [&]<class From>() {
    return visit_dtype(attrs["dtype"].dtype(),
                       []<class To>() -> TileFunction { return map_tile<From, Convert<To>>; });
  });
}

const Registration registration = {{ops::astype, {.tile = find_conversion}}};

}  // namespace
}  // namespace alnico::cpu
