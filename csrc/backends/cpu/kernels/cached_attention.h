#pragma once

#include "core/layout.h"

namespace alnico::cpu {

// As in ops/decoding.h, for float32 queries and a cache of float32 or a half type. The last axis of
// `out` has stride 1. It reads only the keys that the queries see.
void cached_attention(const View& query, const View& keys, const View& values, const View& starts,
                      float scale, int64_t window, const View& out);

}  // namespace alnico::cpu
