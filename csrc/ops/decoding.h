// The layers of a language model that know the positions of its tokens.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// query (..., heads, L, E), key (..., groups, S, E), value (..., groups, S, V), start; scale,
// window.
//
// Causal attention of L new tokens over a cache that already holds their keys and values. Query i
// stands at position start + i, and sees the `window` keys that end there, or by default all up to
// there. `start` is an integer tensor that broadcasts to the batch axes. Each head of the cache
// serves a group of neighbouring heads of the queries. What lies in it from start + L on is never
// used. The result has the type of the query, and a query that sees no key gives zeros.
extern const Op cached_attention;

// x (..., E), cos, sin; interleaved, size. Rotates pairs among the first `size` features, which by
// default are all. A pair is (i, i + size / 2), or if `interleaved` (2i, 2i + 1). The tables
// broadcast against the other axes of x, and have an entry for each pair or for each feature.
extern const Op rotary_embedding;

}  // namespace alnico::ops
