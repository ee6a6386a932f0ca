#include "backends/cpu/bind/tiles.h"
#include "backends/cpu/kernels/simd.h"
#include "ir/builtin.h"

namespace alnico::cpu {
namespace {

template <class To>
struct Convert {
  To operator()(auto x) const { return convert<To>(x); }
};

TileFunction find_conversion(DType source, const Attrs& attrs) {
  const DType target = attrs["dtype"].dtype();
  if (is_half(source) && target == DType::float32) return stored_floats(source)->widen;
  if (source == DType::float32 && target == DType::float16 && simd().to_float16)
    return simd().to_float16;
  if (source == DType::bool_) source = DType::uint8;  // The same bytes, and they vectorise.
  return visit_dtype(source, [&]<class From>() {
    return visit_dtype(target, []<class To>() -> TileFunction {
      constexpr bool kIsCommon = !Complex<From> && !Complex<To> && !Half<From> &&
                                 (!Half<To> || std::is_same_v<From, float>);
      if constexpr (kIsCommon) return widest<map_tile<From, Convert<To>>>();
      return map_tile<From, Convert<To>>;
    });
  });
}

const Registration astype_operations = {{ops::astype, {.tile = find_conversion}}};

}  // namespace
}  // namespace alnico::cpu
