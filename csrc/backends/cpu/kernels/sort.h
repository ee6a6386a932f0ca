// Stable sorting and searching, for bool, integers, float32 and float64.
#pragma once

#include "core/layout.h"

namespace alnico::cpu {

struct SortOrder {
  bool descending = false;
  bool nan_first = false;
};

void sort(const View& x, int axis, bool descending, const View& out);

// The positions of the first elements in order, as many as `out` has room for along the axis.
void argsort(const View& x, int axis, SortOrder order, const View& out);

// `out` is contiguous. With `right`, a value goes after its equals.
void searchsorted(const View& sorted, const View& values, bool right, const View& out);

}  // namespace alnico::cpu
