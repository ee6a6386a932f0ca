#include "ops/reduction.h"

#include <numeric>

#include "backends/cpu/bind/tiles.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

// Independent lanes let the compiler vectorise a long row.
template <class T, class F>
void reduce_rows(void* out, const void* in, int64_t rows, int64_t length) {
  constexpr int kLanes = 64 / sizeof(T);
  for (int64_t r = 0; r < rows; ++r) {
    const T* row = static_cast<const T*>(in) + r * length;
    T result = row[0];
    int64_t i = 1;
    if (length >= 4 * kLanes) {
      T lanes[kLanes];
      std::copy_n(row, kLanes, lanes);
      for (i = kLanes; i + kLanes <= length; i += kLanes) {
        for (int k = 0; k < kLanes; ++k) lanes[k] = F()(lanes[k], row[i + k]);
      }
      result = std::accumulate(lanes + 1, lanes + kLanes, lanes[0], F());
    }
    static_cast<T*>(out)[r] = std::accumulate(row + i, row + length, result, F());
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
    // The extremes of bools are those of their bytes, which vectorise.
    return visit_dtype(dtype == DType::bool_ ? DType::uint8 : dtype, []<class T>() {
      if constexpr (is_kind(dtype_of<T>(), kinds) && !Half<T>)
        return Reducer{map_tile<T, F>, reduce_rows<T, F>, identity};
      return Reducer();
    });
  }};
}

// The vectorised reduction finds the first block that holds the extreme, and only that is searched.
template <class T, class Better>
int64_t find_extreme(const T* row, int64_t length, RowReduction extreme_of) {
  constexpr int64_t kBlock = 256;
  const T* block = row;
  T best = row[0];
  for (int64_t i = 0; i < length && best == best; i += kBlock) {
    T extreme;
    extreme_of(&extreme, row + i, 1, std::min(kBlock, length - i));
    if (Better()(extreme, best) || extreme != extreme) {
      block = row + i;
      best = extreme;
    }
  }
  return std::find_if(block, row + length - 1, [best](T x) { return x == best || x != x; }) - row;
}

// Along the last axis, or through all elements. Along others the decomposition does better.
template <const Op& extreme, class Better>
Kernel position() {
  const auto accepts = [](const Call& call) {
    const Attr& axis = call.attr("axis");
    return !is_half(call[0].dtype()) && (axis.is_none() || axis.integer() == call[0].rank() - 1);
  };
  const auto run = [](const Launch& launch) {
    const Readable x = Readable::contiguous(launch.inputs[0]);
    const View& out = launch.outputs[0];
    const int64_t length = x.size() / out.size();
    const RowReduction extreme_of = find_kernel(extreme)->reducer(x.dtype).rows;
    parallel_for(out.size(), length, [&](int64_t first, int64_t last) {
      visit_dtype(x.dtype, [&]<class T>() {
        if constexpr (!Half<T> && !Complex<T>) {
          for (int64_t i = first; i < last; ++i)
            out.data<int64_t>()[i] =
                find_extreme<T, Better>(x.data<T>() + i * length, length, extreme_of);
        }
      });
    });
  };
  return {.accepts = accepts, .run = run};
}

const Registration reduction_operations = {
    {ops::sum, reduction<kNumeric, 0, &Simd::add, &Simd::sum>(scalar::add)},
    {ops::prod, reduction<kNumeric, 1>(scalar::multiply)},
    {ops::max, reduction<kOrdered, 0, &Simd::maximum, &Simd::max>(scalar::maximum)},
    {ops::min, reduction<kOrdered, 0, &Simd::minimum, &Simd::min>(scalar::minimum)},
    {ops::argmax, position<ops::max, std::greater<>>()},
    {ops::argmin, position<ops::min, std::less<>>()},
};

}  // namespace
}  // namespace alnico::cpu
