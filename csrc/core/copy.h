// Copies between strided host views.
#pragma once

#include "core/layout.h"

namespace alnico {

// The views have one shape and element size, and do not overlap.
void copy(const View& target, const View& source);

// Copies `count` elements of `size` bytes each. Strides count elements.
void copy_run(std::byte* target, int64_t target_stride, const std::byte* source,
              int64_t source_stride, int64_t count, int size);

}  // namespace alnico
