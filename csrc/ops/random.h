// Random numbers from Philox 4x32-10. A state is three uint64s: the low and the high half of the
// counter, and the key. Each operation takes a state first, and gives its values and a new state.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// state; shape. Gives uint32s: four for each step of the counter, in row-major order.
extern const Op random_bits;

// Each takes `shape`, by default that of its broadcast parameters, and `dtype`.
extern const Op random_uniform;           // state, low, high, which is excluded
extern const Op random_integers;          // state, low, high, which is excluded
extern const Op random_bernoulli;         // state, probability
extern const Op random_normal;            // state, mean, deviation; method
extern const Op random_truncated_normal;  // state, mean, deviation; lower, upper, in deviations

// state; count. The numbers below `count`, in a random order.
extern const Op random_permutation;
// state, logits (..., classes); shape, which is by default that of the leading axes
extern const Op random_categorical;
// state; count. That many states, (count, 3), with keys that are drawn from this one.
extern const Op random_split;

extern const Op dropout;  // state, x, rate

// p: the inverse of the standard normal distribution function.
extern const Op normal_quantile;

}  // namespace alnico::ops
