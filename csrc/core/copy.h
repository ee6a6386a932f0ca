// Copies between strided host views.
#pragma once

#include "core/layout.h"

namespace alnico {

// The views have one shape and element size, and do not overlap.
void copy(const View& target, const View& source);

// Copies `count` elements of `size` bytes each. Strides count elements.
void copy_run(std::byte* target, int64_t target_stride, const std::byte* source,
              int64_t source_stride, int64_t count, int size);

// Where the elements of a matrix lie. Strides count elements.
template <class Byte>
struct StridedRows {
  Byte* data;
  int64_t row_stride, column_stride;
};

// The same for several runs. Short ones are crossed, so that the loops stay long.
void copy_rows(StridedRows<std::byte> target, StridedRows<const std::byte> source, int64_t rows,
               int64_t count, int size);

}  // namespace alnico
