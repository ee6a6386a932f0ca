#pragma once

#include "ir/op.h"

namespace alnico::ops {

// query (..., heads, L, E), key, value, [mask]; scale, causal. `attention`, in which each head of
// the keys and the values serves a group of neighbouring heads of the queries.
extern const Op grouped_attention;

}  // namespace alnico::ops
