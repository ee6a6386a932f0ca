// Reading images between their pixels, whose centres lie at whole positions.
//
// `mode` is "nearest", "linear" ("bilinear", "trilinear") or "cubic" ("bicubic"). The first uses
// `rounding`: "half_up", "half_down", "half_even", "half_odd", "floor" or "ceil". The last uses
// Keys' kernel with `cubic_a`.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

enum class ResampleMode { nearest, linear, cubic };
enum class Alignment { origin, edges, corners, middle, edges_if_several };
// What a grid finds outside the image. `mirror` is `reflect` if the corners align, else
// `symmetric`.
enum class GridPadding { constant, edge, mirror, reflect, symmetric };

// x, [scales, [offsets]], with one for each of the axes; sizes, axes (by default the last ones, or
// the spatial ones of `layout`), alignment, exclude_outside, and those above.
//
// Position i of the result reads p(i - offset), where a scale defaults to new size / old size:
//   "origin"   i / scale                    "corners"  the first and the last pixels coincide
//   "edges"    (i + 0.5) / scale - 0.5      "middle"   like "edges", but the middles coincide
//   "edges_if_several"  like "edges", but like "origin" for a new size of 1
// The edge pixels continue outwards, unless `exclude_outside` leaves the weight to those inside.
extern const Op resize;
// x, scale; axis, size, reach, and the rest as for `resize`. Resizes one axis through a filter that
// is 1 / scale times as wide as usual if it shrinks. That reads `reach` pixels to each side.
extern const Op antialiased_resize;
// x, (start, stop) as shares of an axis; axis, size, exclude_outside, and those above. Gives that
// region with the new size, and then which of its positions lie outside x.
extern const Op resize_region;

// x (batch, channels, spatial...), grid (batch, spatial..., coordinates from the last axis to the
// first), fill; layout, padding_mode, align_corners, normalized, relative, and those above.
extern const Op grid_sample;

// x, positions (taps, count), weights of that shape; axis. Slice j of the result is the sum over t
// of weights[t, j] times slice positions[t, j] of x.
extern const Op blend;
extern const Op upsample;  // x; factors, which say how often each axis repeats each element

}  // namespace alnico::ops
