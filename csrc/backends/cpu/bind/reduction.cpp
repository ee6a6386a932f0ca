#include "ops/reduction.h"

#include <numeric>

#include "backends/cpu/bind/tiles.h"
#include "core/threads.h"
#include "ops/elementwise.h"

namespace alnico::cpu {
namespace {

// For the types that have no loop in simd/.
template <class T, class F>
void reduce_rows(void* out, const void* in, int64_t rows, int64_t length) {
  constexpr int kLanes = 64 / sizeof(T);  // They are independent, which keeps a sum accurate.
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

// The terms are combined as the elementwise operation `combine` does.
template <const Op& combine, ReductionFinder TypedKernels::* tuned, int identity, class F>
Kernel total(F) {
  return {.reducer = [](DType dtype) {
    const RowReduction rows = (simd().typed->*tuned)(dtype);
    const RowReduction plain = visit_dtype(dtype, []<class T>() -> RowReduction {
      if constexpr (Complex<T> || (is_kind(dtype_of<T>(), kInteger) && sizeof(T) < 4))
        return reduce_rows<T, F>;
      return nullptr;
    });
    return Reducer{find_kernel(combine)->tile(dtype, {}), rows ? rows : plain, identity};
  }};
}

// The extremes of bools are those of their bytes, which vectorise.
DType as_numbers(DType dtype) { return dtype == DType::bool_ ? DType::uint8 : dtype; }

template <const Op& combine, ReductionFinder TypedKernels::* rows>
Reducer find_extreme(DType dtype) {
  return {find_kernel(combine)->tile(as_numbers(dtype), {}), (simd().typed->*rows)(dtype)};
}

// Neighbouring columns that advance together.
constexpr int64_t kSearchedColumns = 512;

template <class T, class Better>
void search_columns(int64_t* out, const void* in, int64_t length, int64_t stride, int64_t width) {
  // Positions that are as wide as the elements keep the vectors full.
  using Position = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;
  const T* row = static_cast<const T*>(in);
  T best[kSearchedColumns];
  Position found[kSearchedColumns];
  std::copy_n(row, width, best);
  std::fill_n(found, width, 0);
  for (Position i = 1; i < length; ++i) {
    row += stride;
    for (int64_t j = 0; j < width; ++j) {
      const T x = row[j], rival = best[j];
      const bool wins = (Better()(x, rival) | (x != x)) & (rival == rival);
      best[j] = wins ? x : rival;
      found[j] = wins ? i : found[j];
    }
  }
  std::copy_n(found, width, out);
}

template <class Better>
auto find_column_search(DType dtype) {
  using Search = decltype(&search_columns<float, Better>);
  return visit_dtype(as_numbers(dtype), []<class T>() -> Search {
    if constexpr (is_kind(dtype_of<T>(), kReal) && !Half<T>)
      return widest<search_columns<T, Better>>();
    return nullptr;
  });
}

template <ReductionFinder TypedKernels::* of_rows, class Better>
void find_positions(const Launch& launch) {
  constexpr int64_t kFewColumns = 16, kShortRow = 8;
  const View &x = launch.inputs[0], &out = launch.outputs[0];
  const int64_t length = x.size() / out.size(), size = size_of(x.dtype);
  Shape order = axis_range(0, x.rank());
  int64_t width = 1;
  if (const Attr& given = launch.attrs["axis"]; !given.is_none()) {
    const int axis = given.integer();
    width = element_count(x.shape.slice(axis + 1, x.rank()));
    // The axis moves inside or outside all others, if the vectors would otherwise be mostly empty.
    if (width < kFewColumns || length > INT32_MAX) {
      width = length <= kShortRow ? out.size() : 1;
      order.erase(axis);
      order.insert(width > 1 ? 0 : order.size(), axis);
    }
  }
  const Readable dense = Readable::in_order(x, order);
  if (width == 1) {
    const RowReduction search = (simd().typed->*of_rows)(x.dtype);
    return parallel_for(out.size(), length, [&](int64_t first, int64_t last) {
      search(out.data<int64_t>() + first, dense.data() + first * length * size, last - first,
             length);
    });
  }
  const auto search = find_column_search<Better>(x.dtype);
  const int64_t strips = ceil_div(width, kSearchedColumns);
  const auto run = [&](int64_t first, int64_t last) {
    for (int64_t task = first; task < last; ++task) {
      const int64_t block = task / strips * width, left = task % strips * kSearchedColumns;
      search(out.data<int64_t>() + block + left, dense.data() + (block * length + left) * size,
             length, width, std::min(kSearchedColumns, width - left));
    }
  };
  parallel_for(out.size() / width * strips, length * std::min(width, kSearchedColumns), run);
}

template <ReductionFinder TypedKernels::* of_rows, class Better>
constexpr Kernel kPosition = {.accepts = [](const Call& call) { return !is_half(call[0].dtype()); },
                              .run = find_positions<of_rows, Better>};

// Over long rows, in which the first `kDecisive` flag ends the search. Others fuse as reductions.
template <bool kDecisive>
Kernel truth() {
  const auto accepts = [](const Call& call) {
    constexpr int64_t kLongRow = 256;
    const Shape axes = call.attr("axes").integers();
    return axes == axis_range(call[0].rank() - axes.size(), call[0].rank()) &&
           surely_less(kLongRow, product(select(call[0].shape(), axes)));
  };
  const auto run = [](const Launch& launch) {
    const Readable x = Readable::contiguous(launch.inputs[0]);
    const View& out = launch.outputs[0];
    const int64_t length = x.size() / out.size();
    parallel_for(out.size(), length / 8, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) {
        const bool is_found = std::memchr(x.data() + i * length, kDecisive, length);
        out.data<bool>()[i] = is_found == kDecisive;
      }
    });
  };
  return {.accepts = accepts, .run = run};
}

const Registration reduction_operations = {
    {ops::sum, total<ops::add, &TypedKernels::sum, 0>(scalar::add)},
    {ops::prod, total<ops::multiply, &TypedKernels::prod, 1>(scalar::multiply)},
    {ops::max, {.reducer = find_extreme<ops::maximum, &TypedKernels::max>}},
    {ops::min, {.reducer = find_extreme<ops::minimum, &TypedKernels::min>}},
    {ops::argmax, kPosition<&TypedKernels::argmax, std::greater<>>},
    {ops::argmin, kPosition<&TypedKernels::argmin, std::less<>>},
    {ops::any, truth<true>()},
    {ops::all, truth<false>()},
};

}  // namespace
}  // namespace alnico::cpu
