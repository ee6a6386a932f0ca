// Running totals. Half types are widened to float32 first.
#include "ops/scan.h"

#include "backends/cpu/kernel.h"
#include "core/element.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

constexpr int64_t kColumns = 256;  // Neighbouring lines that advance together.

// The input and the output as contiguous blocks of `length` rows of `width` elements.
struct Blocks {
  const std::byte* input;
  std::byte* output;
  int64_t count, length, width;
};

template <class T, class Total, class Combine>
void scan_blocks(const Blocks& blocks, Combine combine) {
  const int64_t length = blocks.length, width = blocks.width, strips = ceil_div(width, kColumns);
  parallel_for(blocks.count * strips, 4 * length * std::min(width, kColumns),
               [&](int64_t first, int64_t last) {
                 Total totals[kColumns];
                 for (int64_t task = first; task < last; ++task) {
                   const int64_t column = task % strips * kColumns,
                                 start = task / strips * length * width + column;
                   const int64_t columns = std::min(kColumns, width - column);
                   const T* x = reinterpret_cast<const T*>(blocks.input) + start;
                   T* out = reinterpret_cast<T*>(blocks.output) + start;
                   for (int64_t i = 0; i < columns; ++i) totals[i] = out[i] = x[i];
                   if (width == 1) {
                     Total total = totals[0];
                     for (int64_t i = 1; i < length; ++i)
                       out[i] = T(total = combine(total, Total(x[i])));
                     continue;
                   }
                   for (int64_t row = width; row < length * width; row += width) {
                     for (int64_t i = 0; i < columns; ++i)
                       out[row + i] = T(totals[i] = combine(totals[i], Total(x[row + i])));
                   }
                 }
               });
}

template <class T>
void scan(const Blocks& blocks, ops::Reduce reduce) {
  if constexpr (std::is_arithmetic_v<T>) {
    if (reduce == ops::Reduce::max)
      return scan_blocks<T, T>(blocks, [](T a, T b) { return b >= a || b != b ? b : a; });
    if (reduce == ops::Reduce::min)
      return scan_blocks<T, T>(blocks, [](T a, T b) { return b <= a || b != b ? b : a; });
  }
  if constexpr (std::is_signed_v<T> && std::is_integral_v<T>) {
    scan<std::make_unsigned_t<T>>(blocks, reduce);  // The same bits, and they wrap around.
  } else if constexpr (!std::is_same_v<T, bool>) {
    // Floats add up in float64, so that a long sum keeps its precision.
    using Sum = std::conditional_t<std::is_integral_v<T>, T,
                                   std::conditional_t<Complex<T>, std::complex<double>, double>>;
    using Product = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    reduce == ops::Reduce::sum ? scan_blocks<T, Sum>(blocks, std::plus<Sum>())
                               : scan_blocks<T, Product>(blocks, std::multiplies<Product>());
  }
}

void run_scan(const Launch& launch) {
  const Readable x = Readable::contiguous(launch.inputs[0]);
  const int axis = launch.attrs["axis"].integer();
  const Blocks blocks{x.data(), launch.outputs[0].data(), element_count(x.shape.slice(0, axis)),
                      x.shape[axis], element_count(x.shape.slice(axis + 1, x.rank()))};
  visit_dtype(x.dtype, [&]<class T>() {
    if constexpr (!Half<T>) scan<T>(blocks, launch.attrs["reduce"].as<ops::Reduce>());
  });
}

const Registration scan_operations = {
    {ops::scan,
     {.accepts = [](const Call& call) { return !is_half(call[0].dtype()); }, .run = run_scan}},
};

}  // namespace
}  // namespace alnico::cpu
