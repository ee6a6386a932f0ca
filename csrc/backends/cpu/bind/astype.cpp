#include "backends/cpu/bind/tiles.h"
#include "backends/cpu/kernels/simd.h"
#include "ir/builtin.h"

namespace alnico::cpu {
namespace {

template <class To>
struct Convert {
  To operator()(auto x) const { return convert<To>(x); }
};

// AVX2 converts to int64 one element at a time, so a tile in range is spared the saturation.
template <class From>
void truncate_to_int64(void* out, const void* const* in, int64_t count) {
  using Truncate = decltype([](From x) { return static_cast<int64_t>(x); });
  const From* x = static_cast<const From*>(in[0]);
  int64_t inside = 0;
  for (int64_t i = 0; i < count; ++i) inside += std::abs(x[i]) < From{0x1p63};
  if (inside == count) return map_tile<From, Truncate>(out, in, count);
  map_tile<From, Convert<int64_t>>(out, in, count);
}

TileFunction find_conversion(DType source, const Attrs& attrs) {
  const DType target = attrs["dtype"].dtype();
  if (is_half(source) && target == DType::float32) return stored_floats(source)->widen;
  if (source == DType::float32 && target == DType::float16 && simd().to_float16)
    return simd().to_float16;
  if (target == DType::int64) {
    if (source == DType::float32) return widest<truncate_to_int64<float>>();
    if (source == DType::float64) return widest<truncate_to_int64<double>>();
  }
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
