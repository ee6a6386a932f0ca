// Tensors as sets. No NaN equals another, and -0 equals 0.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

extern const Op isin;  // x, members

// The shapes of these depend on data. Their values are in ascending order.
extern const Op unique_counts;  // x: values, counts
extern const Op unique_all;     // x: values, first positions, each element's value's index, counts

}  // namespace alnico::ops
