#include "backends/cpu/bind/tiles.h"
#include "backends/cpu/kernels/int8_matmul.h"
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
  if (source == DType::float32 && target == DType::int8) return int8_kernels().to_int8;
  if (source == DType::float32 && target == DType::uint8) return int8_kernels().to_uint8;
  if (is_half(source) && target == DType::float32) return stored_floats(source)->widen;
  if (source == DType::float32 && target == DType::float16 && simd().to_float16)
    return simd().to_float16;
  if (source == DType::int32 && target == DType::float32) return int8_kernels().from_int32;
  return visit_dtype(source, [&]<class From>() {
    return visit_dtype(target,
                       []<class To>() -> TileFunction { return map_tile<From, Convert<To>>; });
  });
}

const Registration astype_operations = {{ops::astype, {.tile = find_conversion}}};

}  // namespace
}  // namespace alnico::cpu
