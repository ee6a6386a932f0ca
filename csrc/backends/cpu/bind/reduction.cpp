#include "ops/reduction.h"

#include "backends/cpu/bind/tiles.h"
#include "core/threads.h"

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

template <class T, class Better>
int64_t find_extreme(const T* row, int64_t length) {
  int64_t position = 0;
  T best = row[0];
  for (int64_t i = 1; i < length && best == best; ++i) {
    if (Better()(row[i], best) || row[i] != row[i]) [[unlikely]] {
      position = i;
      best = row[i];
    }
  }
  return position;
}

// Along the last axis, or through all elements. Along others the decomposition does better.
template <class Better>
Kernel position() {
  const auto accepts = [](const Call& call) {
    const Attr& axis = call.attr("axis");
    return !is_half(call[0].dtype()) && (axis.is_none() || axis.integer() == call[0].rank() - 1);
  };
  const auto run = [](const Launch& launch) {
    const Readable x = Readable::contiguous(launch.inputs[0]);
    const View& out = launch.outputs[0];
    const int64_t length = x.size() / out.size();
    parallel_for(out.size(), length, [&](int64_t first, int64_t last) {
      visit_dtype(x.dtype, [&]<class T>() {
        if constexpr (!Half<T> && !Complex<T>) {
          for (int64_t i = first; i < last; ++i)
            out.data<int64_t>()[i] = find_extreme<T, Better>(x.data<T>() + i * length, length);
        }
      });
    });
  };
  return {.accepts = accepts, .run = run};
}

const Registration registration = {
    {ops::sum, reduction<kNumeric, 0, &Simd::add, &Simd::sum>(scalar::add)},
    {ops::prod, reduction<kNumeric, 1>(scalar::multiply)},
    {ops::max, reduction<kOrdered, 0, &Simd::maximum, &Simd::max>(scalar::maximum)},
    {ops::min, reduction<kOrdered, 0, &Simd::minimum, &Simd::min>(scalar::minimum)},
    {ops::argmax, position<std::greater<>>()},
    {ops::argmin, position<std::less<>>()},
};

}  // namespace
}  // namespace alnico::cpu
