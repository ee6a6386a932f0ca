#include "ops/reduction.h"

#include "backends/cpu/bind/tiles.h"

namespace alnico::cpu {
namespace {

template <class T, class F>
void reduce_rows(void* out, const void* in, int64_t rows, int64_t length) {
  for (int64_t r = 0; r < rows; ++r) {
    const T* row = static_cast<const T*>(in) + r * length;
    T result = row[0];
    for (int64_t i = 1; i < length; ++i) result = F()(result, row[i]);
    static_cast<T*>(out)[r] = result;
  }
}

// `combine` and `rows`, if given, take over float32.
template <Kinds kinds, int identity, TileFunction Simd::* combine = nullptr,
          RowReduction Simd::* rows = nullptr, class F>
Kernel reduction(F) {
  return {.reducer = [](DType dtype) {
    if constexpr (rows != nullptr) {
      if (dtype == DType::float32) return Reducer{simd().*combine, simd().*rows, identity};
    }
    return visit_dtype(dtype, []<class T>() {
      if constexpr (is_kind(dtype_of<T>(), kinds) && !Half<T>)
        return Reducer{map_tile<T, F>, reduce_rows<T, F>, identity};
      return Reducer();
    });
  }};
}

const Registration registration = {
    {ops::sum, reduction<kNumeric, 0, &Simd::add, &Simd::sum>(scalar::add)},
    {ops::prod, reduction<kNumeric, 1>(scalar::multiply)},
    {ops::max, reduction<kOrdered, 0, &Simd::maximum, &Simd::max>(scalar::maximum)},
    {ops::min, reduction<kOrdered, 0, &Simd::minimum, &Simd::min>(scalar::minimum)},
};

}  // namespace
}  // namespace alnico::cpu
