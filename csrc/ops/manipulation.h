// Rearrangements that are shorthand for views, copies and concatenation. They follow the Array API.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// Views.
extern const Op flip;      // x; axes (None for all)
extern const Op moveaxis;  // x; source, destination
extern const Op swapaxes;  // x; first, second
extern const Op unstack;   // x; axis, which must have a known size

// Copies.
extern const Op stack;   // any number of tensors; axis
extern const Op roll;    // x; shifts, axes (None to flatten)
extern const Op tile;    // x; repetitions
extern const Op repeat;  // x, counts: a literal, one count, or one for each slice; axis
extern const Op diff;    // x; axis, n

// Checks distinct axes, of which None means all, and makes them non-negative.
Shape normalize_axes(const Attr& axes, int rank);

}  // namespace alnico::ops
