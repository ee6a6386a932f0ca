#pragma once

#include "core/zero_rows.h"
#include "ir/op.h"

namespace alnico::ops {

// query (..., L, E), key (..., S, E), value (..., S, V), [mask]; scale, causal, fill, zero_rows.
//
// softmax(scale * query @ key.mT + mask) @ value. The batch axes broadcast. Where a bool mask is
// false the score is `fill`, and `causal` hides from query i the keys after i. The scale defaults
// to 1 / sqrt(E). `zero_rows` names the rows whose weights become 0 in place of NaN: "masked"
// (every score is -inf), "nan" (all of them) or "none". With `round_activations`, a back end
// may multiply in a narrower type.
extern const Op attention;

// query, key, value, a mask to add, and then a bool mask; the same attributes. Only passes make it.
extern const Op biased_attention;

// The operands and attributes of `attention`, and last the cotangent of the result. It gives those
// of the query, the key and the value, each with all the batch axes.
extern const Op attention_gradient;

}  // namespace alnico::ops
